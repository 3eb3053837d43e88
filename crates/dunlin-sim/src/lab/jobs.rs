//! What the lab's six users submit. Each kind of job is one that a method is meant for, or one that
//! gets in the way of those.

use std::time::Duration;

use dunlin_core::{Bytes, JobSpec, Load, MilliCpus, Origin, Resources, UserId};

use super::UPLINK;
use crate::cluster::dice::Dice;
use crate::cluster::{Program, Transfer};

pub const USERS: [&str; 6] = ["ada", "bob", "cy", "dee", "eve", "fay"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// About a second, from ada or bob.
    Test,
    /// An array of bob's or cy's. Both its length and its tasks' are heavy-tailed.
    Sweep,
    /// cy's, with an estimate and a deadline. One in three also sends its results.
    Report,
    /// dee's. It uses a fraction of what it asks for. But for 20 s in every four minutes, each that
    /// comes grows to nearly all of that.
    Model,
    /// eve's, which fills a link with sixteen connections, and fay's, which has one.
    Backup,
    Upload,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Job {
    pub kind: Kind,
    /// From the scenario's start.
    pub at: Duration,
    pub tasks: u32,
    pub request: Load,
    pub estimate: Option<Duration>,
    /// From its submit.
    pub deadline: Option<Duration>,
    pub program: Program,
}

/// Each kind, and the mean seconds from one such job to the next.
const GAPS: [(Kind, f64); 6] = [
    (Kind::Test, 1.5),
    (Kind::Sweep, 5.0),
    (Kind::Report, 12.0),
    (Kind::Model, 7.0),
    (Kind::Backup, 14.0),
    (Kind::Upload, 6.0),
];

/// All that come within `span`, in order.
pub fn jobs(seed: u64, span: Duration) -> Vec<Job> {
    let (mut dice, mut jobs) = (Dice::new(seed), Vec::new());
    for (kind, gap) in GAPS {
        let mut at = Duration::ZERO;
        loop {
            at += Duration::from_secs_f64(-gap * dice.within(1e-9..1.0).ln());
            if at >= span {
                break;
            }
            jobs.push(Job::draw(&mut dice, kind, at));
        }
    }
    jobs.sort_by_key(|job| job.at);
    jobs
}

impl Job {
    /// A kind is a class, and no command is ever run twice.
    pub(super) fn spec(&self) -> JobSpec {
        let user = UserId::named(self.program.owner);
        let Load { cpus, mem } = self.request;
        let request = Resources { cpus, mem, ..Resources::default() };
        let (command, class) = (Some(self.at.as_nanos() as u64), Some(self.kind as u64));
        JobSpec {
            origin: Origin { user, command, class, name: None },
            estimate: self.estimate,
            ..JobSpec::new(self.tasks, request.for_user(user))
        }
    }

    fn draw(dice: &mut Dice, kind: Kind, at: Duration) -> Self {
        let [ada, bob, cy, dee, eve, fay] = USERS;
        let (owner, seconds, request, usual) = match kind {
            Kind::Test => {
                (dice.pick(&[ada, bob]), dice.within(0.3..1.7), load(1.0, 16), load(1.0, 2))
            }
            Kind::Sweep => {
                (dice.pick(&[bob, cy]), pareto(dice, 2.0, 120.0), load(1.0, 16), load(1.0, 4))
            }
            Kind::Report => (cy, dice.within(5.0..8.0), load(2.0, 32), load(2.0, 16)),
            Kind::Model => (dee, dice.within(8.0..12.0), load(2.0, 160), load(0.3, 12)),
            Kind::Backup => (eve, dice.within(6.0..14.0), load(0.5, 24), load(0.1, 2)),
            Kind::Upload => (fay, dice.within(1.0..3.0), load(0.5, 24), load(0.1, 2)),
        };
        let sends = match kind {
            Kind::Report if dice.chance(1.0 / 3.0) => Some((0.25, 1)),
            Kind::Backup => Some((1.0, 16)),
            Kind::Upload => Some((1.0, 1)),
            _ => None,
        };
        let grows = kind == Kind::Model && (90..110).contains(&(at.as_secs() % 240));
        let later = if grows { load(2.0, 150) } else { usual };
        let is_report = kind == Kind::Report;
        Self {
            kind,
            at,
            tasks: if kind == Kind::Sweep { pareto(dice, 2.0, 60.0) as u32 } else { 1 },
            request,
            estimate: is_report.then_some(Duration::from_secs(8)),
            deadline: is_report.then_some(Duration::from_secs(30)),
            program: Program {
                owner,
                runtime: Duration::from_secs_f64(seconds),
                uses: Some([usual, later]),
                sends: sends.map(|(share, connections)| Transfer {
                    rate: UPLINK.times(share),
                    connections,
                }),
                ..Program::default()
            },
        }
    }
}

fn load(cpus: f64, megabytes: u64) -> Load {
    Load { cpus: MilliCpus((cpus * 1000.0) as u64), mem: Bytes(megabytes << 20) }
}

/// With a shape of 1.5, so its variance is finite only for being cut off.
fn pareto(dice: &mut Dice, least: f64, most: f64) -> f64 {
    (least * dice.within(1e-9..1.0).powf(-1.0 / 1.5)).min(most)
}
