//! One predictor over one file, in order of time, so that nothing that it learns is from the future.

use dunlin_core::{
    Calibration, Cold, Forecast, Forecaster, Hindsight, Instant, Method, Multiple,
    OvercommitSettings, Score, Settings,
};

use super::Predictor;
use super::slots::Slots;

/// A machine at one slot.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    /// From the start of the file.
    pub seconds: f64,
    pub used: f64,
    pub limits: f64,
    pub predicted: f64,
}

#[derive(Debug)]
pub(super) struct Played {
    /// By machine.
    pub(super) scores: Vec<Score>,
    pub(super) over_time: Vec<Point>,
    pub(super) had_warm_tasks: bool,
}

#[derive(Debug)]
struct Moment {
    at: Instant,
    used: f64,
    forecast: Forecast,
    multiple: Multiple,
}

pub(super) fn play(
    slots: &Slots,
    machines: usize,
    settings: &Settings,
    predictor: Predictor,
    shown: Option<usize>,
) -> Played {
    let method = if let Predictor::Online(method) = predictor { method } else { Method::default() };
    let (span, trim) = (slots.span(), settings.sim.trim);
    let settings = OvercommitSettings { predictor: method, ..settings.rules.overcommit };
    let mut calibration = Calibration::new(settings, Multiple::FIRST);
    let new_gauge = |_| (Forecaster::new(settings), Hindsight::new(settings.horizon));
    let mut gauges: Vec<_> = (0..machines).map(new_gauge).collect();
    let (mut scores, mut over_time) = (vec![Score::default(); machines], Vec::new());
    let mut had_warm_tasks = false;

    let mut judge = |machine: usize, (moment, peak): (Moment, f64)| {
        let Moment { at, used, forecast, multiple } = moment;
        let mut verdict = forecast.verdict(multiple, peak, settings.slot);
        if predictor == Predictor::Oracle {
            verdict.predicted = peak;
        }
        if at - span.start >= trim && span.end - at > trim {
            scores[machine] += verdict.into();
        }
        if shown == Some(machine) {
            let (seconds, predicted) = ((at - span.start).as_secs_f64(), verdict.predicted);
            over_time.push(Point { seconds, used, limits: verdict.limits, predicted });
        }
        // At the start of a file every task looks new, which is no guide to later.
        (at - span.start >= settings.horizon).then_some(verdict)
    };
    for (slot, now, machine, readings) in slots.iter() {
        let (forecaster, hindsight) = &mut gauges[machine];
        while let Some(closed) = hindsight.close(now) {
            judge(machine, closed).inspect(|verdict| calibration.learn(now, verdict));
        }
        hindsight.observe(readings);
        forecaster.record(slot, readings);
        let cold = readings.iter().filter(|reading| !forecaster.is_warm(reading.task));
        let (cold_tasks, cold) = cold.fold((0, 0.0), |(n, sum), it| (n + 1, sum + it.limit));
        had_warm_tasks |= cold_tasks < readings.len();
        let moment = Moment {
            at: now,
            used: readings.iter().map(|reading| reading.used.min(reading.limit)).sum(),
            forecast: forecaster.forecast(Cold::unknown(cold), 0.0),
            multiple: calibration.multiple(),
        };
        hindsight.open(now, readings, moment);
    }
    for (machine, (_, hindsight)) in gauges.iter_mut().enumerate() {
        while let Some(closed) = hindsight.close(Instant::NEVER) {
            judge(machine, closed);
        }
    }
    Played { scores, over_time, had_warm_tasks }
}
