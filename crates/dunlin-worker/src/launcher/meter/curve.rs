//! An attempt's use over its run, in few enough points to store.

use std::time::Duration;

use dunlin_core::{Bytes, Load};

use super::cpu::rate;

const STEPS: usize = 12;
/// Past this, the two that are closest become one.
const MAX_POINTS: usize = 64;

#[derive(Clone, Copy, Default)]
struct Point {
    age: Duration,
    /// From the start.
    cpu_time: Duration,
    /// The most since the point before.
    mem: Bytes,
}

#[derive(Default)]
pub(crate) struct Curve(Vec<Point>);

impl Curve {
    pub(crate) fn add(&mut self, age: Duration, cpu_time: Duration, mem: Bytes) {
        self.0.push(Point { age, cpu_time, mem });
        if self.0.len() > MAX_POINTS {
            let span = |at: &usize| self.0[at + 1].age - self.0[at - 1].age;
            let closest = (1..self.0.len() - 1).min_by_key(span).unwrap_or(1);
            let gone = self.0.remove(closest);
            self.0[closest].mem = self.0[closest].mem.max(gone.mem);
        }
    }

    /// In equal steps. If no sample saw the peak, the highest step gets it.
    pub(crate) fn finish(
        mut self,
        runtime: Duration,
        cpu_time: Duration,
        peak: Bytes,
    ) -> Vec<Load> {
        let (steps, last) = (self.0.len().min(STEPS) as u32, self.0.last().copied());
        self.0.insert(0, Point::default());
        self.0.push(Point { age: runtime, cpu_time, ..last.unwrap_or_default() });
        let step = |index: u32| {
            let (start, end) = (runtime * index / steps, runtime * (index + 1) / steps);
            let mut load = (Duration::ZERO, Bytes(0));
            for &[from, to] in self.0.array_windows() {
                let overlap = to.age.min(end).saturating_sub(from.age.max(start));
                if !overlap.is_zero() {
                    let share = overlap.div_duration_f64(to.age - from.age);
                    load.0 += to.cpu_time.saturating_sub(from.cpu_time).mul_f64(share);
                    load.1 = load.1.max(to.mem);
                }
            }
            Load { cpus: rate(load.0, end - start), mem: load.1 }
        };
        let mut curve: Vec<_> = (0..steps).map(step).collect();
        curve.iter_mut().max_by_key(|load| load.mem).into_iter().for_each(|load| load.mem = peak);
        curve
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_its_shape_and_its_spike() {
        let (mut curve, seconds) = (Curve::default(), Duration::from_secs);
        for age in 1..1200 {
            let mem = Bytes(if age == 250 { 900 } else { 100 });
            curve.add(seconds(age), seconds(2 * age.saturating_sub(600)), mem);
        }
        let curve = curve.finish(seconds(1200), seconds(1200), Bytes(950));
        let whole_cpus: Vec<_> = curve.iter().map(|load| load.cpus.as_cpus().round()).collect();
        assert_eq!(whole_cpus, [[0.0; 6], [2.0; 6]].concat());
        let mem: Vec<_> = curve.iter().map(|load| load.mem.0).collect();
        assert_eq!(mem, [&[100, 100, 950][..], &[100; 9]].concat());
    }
}
