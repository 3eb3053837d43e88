//! What ran where: a track for each worker, with its express lane beneath. A bar is as tall as its CPUs.

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::{COLOURS, GRID, INK, short_number, svg_of, unit_of_time};

/// All in pixels.
const AXIS: i32 = 28;
const MARGIN: i32 = 16;
const HEADING: i32 = 24;
const CPU_HEIGHT: f64 = 22.0;
const MOST_HEIGHT: f64 = 200.0;
const FONT: i32 = 13;
const LETTER: i32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BarKind {
    Ordinary,
    Express,
    Promised,
    Failed,
    Cancelled,
}

pub struct Bar {
    /// These two are seconds ago.
    pub start: f64,
    pub end: f64,
    pub cpus: f64,
    pub kind: BarKind,
    pub is_in_lane: bool,
    pub label: String,
}

pub struct Track {
    pub name: String,
    pub cpus: f64,
    /// The earliest first.
    pub bars: Vec<Bar>,
}

pub struct Drawing {
    pub svg: String,
    pub height: u32,
    /// The corners of each track's bars, one track after another.
    pub boxes: Vec<[(i32, i32); 2]>,
}

/// A track's own CPUs, or its lane.
struct Band {
    heading: String,
    top: i32,
    bottom: i32,
}

impl BarKind {
    pub fn colour(self) -> (u8, u8, u8) {
        let place = match self {
            Self::Ordinary => 5,
            Self::Express => 4,
            Self::Promised => 2,
            Self::Failed => 3,
            Self::Cancelled => 8,
        };
        COLOURS[place].rgb()
    }
}

/// It covers the last `span` seconds.
pub fn timeline(tracks: &[Track], span: f64, width: u32) -> Drawing {
    let plot_width = f64::from(width) - f64::from(2 * MARGIN);
    let x_of = |ago: f64| MARGIN + ((1.0 - ago / span).clamp(0.0, 1.0) * plot_width) as i32;
    let (mut bands, mut boxes, mut y) = (Vec::new(), Vec::new(), AXIS);
    for track in tracks {
        let [own, lane] =
            [false, true].map(|lane| stack(track.bars.iter().filter(|it| it.is_in_lane == lane)));
        let cpus = own.1.max(track.cpus);
        let scale = (CPU_HEIGHT / cpus.min(1.0)).min(MOST_HEIGHT / cpus);
        let mut band = |heading, cpus: f64| {
            let top = y + HEADING;
            y = top + (cpus * scale).ceil() as i32 + 1;
            bands.push(Band { heading, top, bottom: y });
            top
        };
        let own_top = band(track.name.clone(), cpus);
        let lane_top = if lane.0.is_empty() { 0 } else { band("its express lane".into(), lane.1) };
        let mut places = [(own_top, own.0.into_iter()), (lane_top, lane.0.into_iter())];
        for bar in &track.bars {
            let (top, levels) = &mut places[usize::from(bar.is_in_lane)];
            let level = levels.next().unwrap_or_default();
            let (left, upper) = (x_of(bar.start), *top + 1 + (level * scale) as i32);
            let lower = *top + ((level + bar.cpus) * scale) as i32;
            boxes.push([(left, upper), ((x_of(bar.end) - 1).max(left + 2), lower.max(upper + 1))]);
        }
        y += 8;
    }
    let height = y as u32;
    let bars = tracks.iter().flat_map(|track| &track.bars);
    let svg = svg_of((width, height), |area| {
        draw_axis(area, span)?;
        for Band { heading, top, bottom } in &bands {
            area.draw(&Rectangle::new(
                [(MARGIN, *top), (x_of(0.0), *bottom)],
                GRID.mix(0.45).filled(),
            ))?;
            area.draw_text(heading, &font(&INK), (MARGIN, top - HEADING / 2 + 2))?;
        }
        bars.zip(&boxes).try_for_each(|(bar, corners)| draw_bar(area, bar, *corners))?;
        area.present()
    });
    Drawing { svg, height, boxes }
}

type Area<'a> = DrawingArea<SVGBackend<'a>, plotters::coord::Shift>;

fn draw_axis(area: &Area, span: f64) -> super::Drawn {
    let (scale, unit) = unit_of_time(span);
    let label = |at: &f64| {
        if *at > -1e-9 { "now".into() } else { format!("−{}{}", short_number(&-at), &unit[..1]) }
    };
    let mut builder = ChartBuilder::on(area);
    builder.margin_left(MARGIN).margin_right(MARGIN).top_x_label_area_size(AXIS);
    let mut chart = builder.build_cartesian_2d(-span / scale..0.0, 0.0..1.0)?;
    let mut mesh = chart.configure_mesh();
    mesh.disable_y_mesh()
        .x_labels(area.dim_in_pixel().0 as usize / 80 + 2)
        .x_label_formatter(&label);
    mesh.max_light_lines(0)
        .bold_line_style(GRID)
        .axis_style(INK)
        .label_style(("sans-serif", 15, &INK))
        .draw()
}

fn draw_bar(
    area: &Area,
    bar: &Bar,
    [(left, upper), (right, lower)]: [(i32, i32); 2],
) -> super::Drawn {
    let (red, green, blue) = bar.kind.colour();
    area.draw(&Rectangle::new(
        [(left, upper), (right, lower)],
        RGBColor(red, green, blue).filled(),
    ))?;
    let letters = ((right - left - 4) / LETTER).max(0) as usize;
    let first_word = bar.label.split(' ').next().unwrap_or_default();
    // Part of a job's number would be another job's, and a stump of its name says nothing.
    let label =
        if letters < bar.label.len().min(first_word.len() + 6) { first_word } else { &bar.label };
    if lower - upper < FONT || letters < first_word.len() {
        return Ok(());
    }
    let label: String = label.chars().take(letters).collect();
    area.draw_text(&label, &font(&BLACK), (left + 3, (upper + lower) / 2))
}

fn font(colour: &RGBColor) -> TextStyle<'_> {
    ("sans-serif", FONT + 3).into_font().color(colour).pos(Pos::new(HPos::Left, VPos::Center))
}

/// Gives each bar the first level at which it has room when it starts. Returns those, and the
/// height of them all, in CPUs.
fn stack<'a>(bars: impl Iterator<Item = &'a Bar>) -> (Vec<f64>, f64) {
    let (mut levels, mut height) = (Vec::new(), 0.0);
    // By rising level.
    let mut present = Vec::<(f64, &Bar)>::new();
    for bar in bars {
        present.retain(|(_, other)| other.end < bar.start);
        let (mut level, mut place) = (0.0, 0);
        while let Some((taken, other)) =
            present.get(place).filter(|(taken, _)| taken - level < bar.cpus - 1e-6)
        {
            (level, place) = (taken + other.cpus, place + 1);
        }
        present.insert(place, (level, bar));
        levels.push(level);
        height = f64::max(height, level + bar.cpus);
    }
    (levels, height)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bar_takes_the_first_gap_that_is_tall_enough() {
        let bar = |(start, end, cpus)| Bar {
            start,
            end,
            cpus,
            kind: BarKind::Ordinary,
            is_in_lane: false,
            label: String::new(),
        };
        let bars = [(9.0, 6.0, 1.0), (9.0, 0.0, 1.0), (6.0, 0.0, 2.0), (5.0, 0.0, 1.0)].map(bar);
        assert_eq!(stack(bars.iter()), (vec![0.0, 1.0, 2.0, 0.0], 4.0));
    }
}
