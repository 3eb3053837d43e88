//! The charts of the reports and the dashboard, drawn as SVG so that they need no script. Colours
//! are by a series' place. The library escapes all text.

mod timeline;

use std::ops::Range;

use plotters::coord::Shift;
use plotters::coord::ranged1d::{AsRangedCoord, ValueFormatter};
use plotters::prelude::*;

pub use self::timeline::{Bar, BarKind, Drawing, Track, timeline};

const SIZE: (u32, u32) = (520, 300);
/// The dashboard's style sheet finds these two by their values, to recolour them in the dark.
const GRID: RGBColor = RGBColor(228, 230, 234);
const INK: RGBColor = RGBColor(80, 86, 96);
/// Okabe and Ito's, which stay apart for colour-blind readers, with olive for their yellow,
/// a grey, and two of Tol's.
pub(crate) const COLOURS: [RGBColor; 11] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
    RGBColor(153, 153, 51),
    RGBColor(150, 150, 150),
    RGBColor(136, 34, 85),
    RGBColor(51, 34, 136),
];
/// A logarithmic axis stops here.
const LEAST_LOGGED: f64 = 1e-4;

pub(crate) type Series = Vec<(f64, f64)>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

struct Axis<'a, R> {
    title: &'a str,
    range: R,
    label: &'a dyn Fn(&f64) -> String,
}

/// Each series is a value, and the share of jobs that had no more.
pub(crate) fn distributions(title: &str, series: &[Series]) -> String {
    distributions_among("jobs", title, series)
}

pub(crate) fn distributions_among(population: &str, title: &str, series: &[Series]) -> String {
    let series: Vec<Series> = series
        .iter()
        .map(|it| it.iter().map(|(x, y)| (x.max(LEAST_LOGGED), *y)).collect())
        .collect();
    let range = decades(series.iter().flatten().map(|(x, _)| *x)).log_scale();
    let x = Axis { title, range, label: &short_number };
    let y = Axis { title: population, range: 0.0..1.0, label: &percent };
    svg(|area| plot(area, x, y, &series, Marks::Lines))
}

/// Each series is a time in seconds, and a share.
pub(crate) fn shares_over_time(series: &[Series]) -> String {
    over_time(Axis { title: "CPUs in use", range: 0.0..1.0, label: &percent }, series)
}

/// Each series is a time in seconds, and a share that is near the whole.
pub(crate) fn shares_kept(series: &[Series]) -> String {
    let least = series.iter().flatten().map(|(_, y)| *y).fold(0.92, f64::min);
    over_time(Axis { title: "kept so far", range: least..1.0, label: &percent }, series)
}

/// Each series is the seconds after the earliest offer, and a share of its price.
pub(crate) fn prices(series: &[Series]) -> String {
    let y = Axis { title: "price, over the earliest's", range: 0.0..1.0, label: &percent };
    by_time("after the earliest offer", y, series, Marks::Lines)
}

/// Each series is an earliness, and the share of jobs that had no more. A late job's is negative.
pub(crate) fn earliness(series: &[Series]) -> String {
    let range = -0.2..1.0;
    let series: Vec<Series> = series
        .iter()
        .map(|it| it.iter().map(|(x, y)| (x.max(range.start), *y)).collect())
        .collect();
    let x = Axis { title: "share of the quote left at the finish", range, label: &percent };
    let y = Axis { title: "promises", range: 0.0..1.0, label: &percent };
    svg(|area| plot(area, x, y, &series, Marks::Lines))
}

/// Each series is a time in seconds, and an amount that holds until the next.
pub(crate) fn steps_over_time(title: &str, series: &[Series]) -> String {
    let stepped = |points: &Series| -> Series {
        let steps = points.windows(2).flat_map(|pair| [pair[0], (pair[1].0, pair[0].1)]);
        steps.chain(points.last().copied()).collect()
    };
    let y = Axis { title, range: up_to_most(1.0, series, |(_, y)| *y), label: &short_number };
    over_time(y, &series.iter().map(stepped).collect::<Vec<_>>())
}

/// Each series is a time in seconds, and an amount. It is as wide as two.
pub(crate) fn amounts_over_time(title: &str, series: &[Series]) -> String {
    let y = Axis { title, range: up_to_most(1e-3, series, |(_, y)| *y), label: &short_number };
    by_time("since the start", y, series, Marks::ThinLines)
}

/// A task's use in equal steps of its run, and its request if it made one.
pub fn use_against_request(
    unit: &str,
    runtime: f64,
    used: &[f64],
    request: Option<f64>,
    width: u32,
) -> String {
    let ((scale, time_unit), steps) = (unit_of_time(runtime), used.len() as f64);
    let end = (runtime / scale).max(1e-6);
    let step = |(used, place): (&f64, u32)| {
        [place, place + 1].map(|it| (end * f64::from(it) / steps, *used))
    };
    let request = request.into_iter().flat_map(|request| [(0.0, request), (end, request)]);
    let series = [used.iter().zip(0..).flat_map(step).collect(), request.collect()];
    let x = Axis {
        title: &format!("{time_unit} since its start"),
        range: 0.0..end,
        label: &short_number,
    };
    let y =
        Axis { title: unit, range: up_to_most(0.01, &series, |(_, y)| *y), label: &short_number };
    svg_of((width, 220), |area| plot(area, x, y, &series, Marks::Lines))
}

/// Each series is a share, and the share of machines that had no more.
pub(crate) fn shares_of_machines(title: &str, series: &[Series]) -> String {
    let x = Axis { title, range: up_to_most(0.08, series, |(x, _)| *x), label: &percent };
    let y = Axis { title: "machines", range: 0.0..1.0, label: &percent };
    svg(|area| plot(area, x, y, series, Marks::Lines))
}

/// Each series is a violation rate, and the savings at it.
pub(crate) fn trade_off(series: &[Series]) -> String {
    let y = Axis { title: "savings", range: up_to_most(0.08, series, |it| it.1), label: &percent };
    against_risk("violations", y, series)
}

/// Each series is a risk, and an amount.
pub(crate) fn amounts_by_risk(title: &str, series: &[Series]) -> String {
    let y = Axis { title, range: up_to_most(1.0, series, |it| it.1), label: &short_number };
    against_risk("overcommit.risk", y, series)
}

/// Each series is the least progress of any tenant, and the links' worth that is carried.
pub(crate) fn carried_by_progress(series: &[Series]) -> String {
    let range = up_to_most(1.0, series, |it| it.1);
    let y = Axis { title: "links' worth carried", range, label: &short_number };
    let range = up_to_most(1e-3, series, |it| it.0);
    let x = Axis { title: "least progress", range, label: &short_number };
    svg(|area| plot(area, x, y, series, Marks::JoinedDots))
}

fn against_risk(title: &str, y: Axis<Range<f64>>, series: &[Series]) -> String {
    let mut series = series.to_vec();
    series.iter_mut().for_each(|points| points.sort_by(|a, b| a.0.total_cmp(&b.0)));
    let x = Axis { title, range: up_to_most(0.08, &series, |(x, _)| *x), label: &percent };
    svg(|area| plot(area, x, y, &series, Marks::JoinedDots))
}

fn up_to_most(least: f64, series: &[Series], of: fn(&(f64, f64)) -> f64) -> Range<f64> {
    0.0..series.iter().flatten().map(of).fold(least, f64::max) * 1.05
}

fn over_time(y: Axis<Range<f64>>, series: &[Series]) -> String {
    by_time("since the first job", y, series, Marks::Lines)
}

fn by_time(origin: &str, y: Axis<Range<f64>>, series: &[Series], marks: Marks) -> String {
    let end = series.iter().flatten().map(|(x, _)| *x).fold(0.001, f64::max);
    let (scale, unit) = unit_of_time(end);
    let series: Vec<Series> =
        series.iter().map(|it| it.iter().map(|(x, y)| (x / scale, *y)).collect()).collect();
    let title = format!("{unit} {origin}");
    let x = Axis { title: &title, range: 0.0..end / scale, label: &short_number };
    let size = if marks == Marks::ThinLines { (2 * SIZE.0, SIZE.1) } else { SIZE };
    svg_of(size, |area| plot(area, x, y, &series, marks))
}

/// Its seconds and its name, for an axis of this many seconds.
fn unit_of_time(span: f64) -> (f64, &'static str) {
    let units = [(86_400.0, "days"), (3600.0, "hours"), (60.0, "minutes")];
    units.into_iter().find(|(scale, _)| span > 3.0 * scale).unwrap_or((1.0, "seconds"))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Marks {
    Lines,
    /// For many points.
    ThinLines,
    JoinedDots,
    /// Stems from 1, side by side.
    Ratios,
}

/// Each series has a value for each category, on a logarithmic axis.
pub(crate) fn by_category(
    titles: (&str, &str),
    categories: &[String],
    values: &[Vec<Option<f64>>],
    marks: Marks,
) -> String {
    let width = if marks == Marks::Ratios { 0.6 } else { 0.0 };
    let spacing = width / values.len() as f64;
    let to_series = |(place, values): (usize, &Vec<Option<f64>>)| -> Series {
        let offset = (place as f64 + 0.5) * spacing - width / 2.0;
        let point =
            |(x, y): (usize, &Option<f64>)| Some((x as f64 + offset, (*y)?.max(LEAST_LOGGED)));
        values.iter().enumerate().filter_map(point).collect()
    };
    let series: Vec<_> = values.iter().enumerate().map(to_series).collect();
    let range = -0.5..categories.len() as f64 - 0.5;
    let name = |x: &f64| {
        let category = categories.get(x.round() as usize).filter(|_| (x - x.round()).abs() < 0.01);
        category.cloned().unwrap_or_default()
    };
    let x = Axis { title: titles.0, range, label: &name };
    let one = (marks == Marks::Ratios).then_some(1.0);
    let range = decades(series.iter().flatten().map(|(_, y)| *y).chain(one)).log_scale();
    let y = Axis { title: titles.1, range, label: &short_number };
    svg(|area| plot(area, x, y, &series, marks))
}

fn plot<X, Y>(
    area: &DrawingArea<SVGBackend, Shift>,
    x: Axis<X>,
    y: Axis<Y>,
    series: &[Series],
    marks: Marks,
) -> Drawn
where
    X: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
    Y: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
{
    let mut builder = ChartBuilder::on(area);
    builder.margin(10).margin_right(22).x_label_area_size(42).y_label_area_size(62);
    let mut chart = builder.build_cartesian_2d(x.range, y.range)?;
    let mut mesh = chart.configure_mesh();
    let (width, height) = area.dim_in_pixel();
    mesh.x_desc(x.title).x_labels(8.min(width as usize / 60)).x_label_formatter(x.label);
    mesh.y_desc(y.title).y_labels(8.min(height as usize / 36)).y_label_formatter(y.label);
    mesh.max_light_lines(0).bold_line_style(GRID).axis_style(INK);
    mesh.label_style(("sans-serif", 15, &INK)).draw()?;

    for (place, (points, colour)) in series.iter().zip(COLOURS.iter().cycle()).enumerate() {
        // Each is narrower than the one before, which so stays in sight where they coincide.
        let widest = if marks == Marks::ThinLines { 1 } else { 4 };
        let stroke = colour.stroke_width((series.len() + 1 - place).min(widest) as u32);
        if marks == Marks::Ratios {
            let stem = |&(x, y): &(f64, f64)| PathElement::new([(x, 1.0), (x, y)], stroke);
            chart.draw_series(points.iter().map(stem))?;
        } else {
            chart.draw_series(LineSeries::new(points.iter().copied(), stroke))?;
        }
        if matches!(marks, Marks::JoinedDots | Marks::Ratios) {
            chart
                .draw_series(points.iter().map(|point| Circle::new(*point, 4, colour.filled())))?;
        }
    }
    area.present()
}

fn svg(draw: impl FnOnce(&DrawingArea<SVGBackend, Shift>) -> Drawn) -> String {
    svg_of(SIZE, draw)
}

fn svg_of(size: (u32, u32), draw: impl FnOnce(&DrawingArea<SVGBackend, Shift>) -> Drawn) -> String {
    let mut text = String::new();
    let drawn = draw(&SVGBackend::with_string(&mut text, size).into_drawing_area());
    drawn.expect("writing to a string can't fail");
    text
}

/// From the power of ten below the least value to the one above the greatest.
fn decades(values: impl Iterator<Item = f64>) -> Range<f64> {
    let bounds = values.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    let (least, most) = bounds.unwrap_or((1.0, 1.0));
    let low = least.log10().floor();
    // Rounding would otherwise lose the first tick.
    10f64.powf(low) * 0.999..10f64.powf(most.log10().ceil().max(low + 1.0))
}

fn short_number(value: &f64) -> String {
    let units = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (scale, unit) =
        units.into_iter().find(|(scale, _)| *value >= scale * 0.999).unwrap_or((1.0, ""));
    format!("{}{unit}", (value / scale * 1e4).round() / 1e4)
}

fn percent(share: &f64) -> String {
    format!("{:.0}%", share * 100.0)
}
