//! Overcommit by peak prediction (Bashir, Deng, Rzadca, Irwin, Kodak and Jnagal, EuroSys 2021): a
//! worker's room is its size less the predicted peak of its tasks, rather than less their requests.
//!
//! A [`Forecaster`] predicts one resource of one worker from its tasks' past use, and [`Hindsight`]
//! later finds the true peak. Together they make a [`Verdict`], which goes into a [`Score`].
//!
//! We depart from the paper twice. Its constants suit one cluster, so `auto` takes its margin from a
//! [`Calibration`] on those verdicts. And most batch tasks end before they have a past, so a new one
//! starts from its class's (`class`).
//!
//! The node's part is in its `watch` and `pressure`, and the scheduler's in `placement`.

mod calibration;
pub(crate) mod class;
mod forecast;
mod forecaster;
mod hindsight;
mod joint;
mod load;
mod score;
mod terms;

pub use self::calibration::Calibration;
pub use self::class::Expected;
pub use self::forecast::{Cold, Forecast};
pub use self::forecaster::{Forecaster, Reading};
pub use self::hindsight::Hindsight;
pub use self::load::{Both, Load, Reclaimed, Resource};
pub use self::score::{Score, Verdict};
pub use self::terms::{Method, Multiple, OvercommitSettings, Terms};
