//! Between the node and the launchers: its actions going out, and their notices coming in.

use std::time::Duration;

use dunlin_api::protocol::Assignment;
use dunlin_core::{Action, AttemptId, Bytes, Instant, Interruption, Keeper, Order, Outcome, Usage};
use nix::unistd::Pid;

use super::{Member, Worker};
use crate::launchers::messages::{Instruction, Launch, Notice};
use crate::launchers::preparation::Site;
use crate::shaper::handle::ShaperHandle;

/// A launcher that dies on a later attempt than this is taken to have been killed by its task.
const MAX_LAUNCHER_DEATHS: u32 = 5;
/// In a task's memory, for the worker's own to be checked at once.
const TELLING_CHANGE: Bytes = Bytes(4 << 20);
/// Slurm sends SIGTERM to the tasks and to us alike. A task that dies of it waits this long to be
/// judged, so that it is taken to have lost its worker even if ours came second.
const SHARED_FATE: Duration = Duration::from_millis(500);

/// One that waits for [`SHARED_FATE`].
pub(super) struct LateExit {
    pub(super) due: Instant,
    attempt: AttemptId,
    outcome: Outcome,
    usage: Usage,
}

impl Worker<'_> {
    pub(super) async fn heed(&mut self, now: Instant, launcher: Pid, notice: Notice) {
        let Some(attempt) = self.launchers.attempt_of(launcher) else { return };
        match notice {
            Notice::Sample(used, cpu_time) => {
                let before = self.launchers.note_sample(launcher, used).await.unwrap_or_default();
                self.memory.is_stale |= used.mem.0.abs_diff(before.mem.0) > TELLING_CHANGE.0;
                self.gauges.note_sample(now, attempt, cpu_time, used.mem);
                self.board.node.handle_sample(now, attempt, used, &mut self.effects);
            }
            Notice::Requeue => {
                let order = Order::Interrupt(attempt, Interruption::Requeue);
                self.board.node.handle_order(now, &order, &mut self.effects);
            }
            Notice::GuestExit(key, outcome) => {
                self.terminals.note_guest_exit((attempt, key), outcome)
            }
            Notice::Exit(outcome, usage) => {
                self.memory.is_stale |= self.launchers.has_sampled(launcher);
                self.launchers.release(launcher);
                let is_terminated =
                    [Outcome::Signal(libc::SIGTERM), Outcome::Exit(128 + libc::SIGTERM)]
                        .contains(&outcome);
                if is_terminated && !self.member.is_own() && !self.board.node.is_ending(attempt) {
                    self.late_exits.push_back(LateExit {
                        due: now + SHARED_FATE,
                        attempt,
                        outcome,
                        usage,
                    });
                } else {
                    self.exit(attempt, outcome, Some(usage));
                }
            }
        }
    }

    pub(super) fn judge_late_exits(&mut self, by: Instant) {
        while let Some(late) = self.late_exits.pop_front_if(|late| late.due <= by) {
            self.exit(late.attempt, late.outcome, Some(late.usage));
        }
    }

    pub(super) fn bury(&mut self, launcher: Pid) {
        let shaper = self.shaper.as_ref().and_then(ShaperHandle::pid);
        let rehearsal = self.restart.as_ref().and_then(|it| it.rehearsal);
        if let Some(attempt) = self.launchers.bury(launcher, &[shaper, rehearsal]) {
            tracing::warn!("the launcher of a task of job {} died", attempt.job);
            let is_forgiven = attempt.number <= MAX_LAUNCHER_DEATHS;
            self.exit(
                attempt,
                if is_forgiven { Outcome::WorkerLost } else { Outcome::Signal(libc::SIGKILL) },
                None,
            );
        }
    }

    pub(super) async fn carry_out_actions(&mut self) {
        while !self.effects.actions.is_empty() {
            for action in std::mem::take(&mut self.effects.actions) {
                self.carry_out(action).await;
            }
        }
    }

    fn exit(&mut self, attempt: AttemptId, outcome: Outcome, usage: Option<Usage>) {
        let now = self.clock.now();
        let gpus = self.gpus.note_exit(now, attempt);
        self.gauges.note_exit(attempt, usage.as_ref().map(|usage| usage.cpu_time));
        self.terminals.note_exit(attempt, &outcome);
        self.shaper.iter_mut().for_each(|shaper| shaper.note_exit(attempt));
        self.uploads.iter_mut().for_each(|uploads| uploads.note_exit(attempt, usage.as_ref()));
        let usage = usage.map(|usage| Box::new(Usage { gpus, ..usage }));
        self.board.node.handle_exit(now, attempt, outcome, usage, &mut self.effects);
    }

    async fn carry_out(&mut self, action: Action<Assignment>) {
        let (attempt, instruction) = match action {
            Action::Start { attempt, request, reclaimed, gpus, command } => {
                let Member { home, machine, .. } = self.member;
                let seat = Site { home, machine, marker: &self.tenure.marker, gpus: &gpus };
                let launch = Launch::new(attempt, &command, &request, reclaimed.mem, seat);
                self.gpus.note_start(self.clock.now(), attempt, &gpus);
                if let Err((what, error)) = self.launch(attempt, &command, launch).await {
                    let message = format!("cannot {what} on {}: {error}", machine.name);
                    self.exit(attempt, Outcome::Launch { message, exit_code: 1 }, None);
                }
                return;
            }
            Action::RunUntil(end) => return self.clock.end_lease_at(end),
            Action::Redial => return self.close_link(self.clock.now(), Keeper::Server),
            Action::Warn { attempt, signal } => (attempt, Instruction::Warn(signal)),
            Action::Signal(attempt, signal, to) => (attempt, Instruction::Signal(signal, to)),
            Action::Terminate(attempt) => (attempt, Instruction::Terminate),
            Action::Kill(attempt) => (attempt, Instruction::Kill),
            Action::Freeze(attempt) => {
                if self.board.node.is_lapsed() {
                    self.launchers.stop_directly(attempt);
                }
                (attempt, Instruction::Freeze)
            }
            Action::Thaw(attempt) => (attempt, Instruction::Thaw),
            Action::Yield(attempt) => (attempt, Instruction::Yield(true)),
            Action::StopYielding(attempt) => (attempt, Instruction::Yield(false)),
        };
        self.launchers.instruct(attempt, &instruction).await;
    }

    async fn launch(
        &mut self,
        attempt: AttemptId,
        Assignment { command, .. }: &Assignment,
        mut launch: Launch,
    ) -> Result<(), (&'static str, std::io::Error)> {
        let now = self.clock.now();
        let terminal = command.terminal.map(|modes| self.terminals.open(now, (attempt, 0), modes));
        launch.terminal = terminal.transpose().map_err(|error| ("open a terminal", error))?;
        self.gauges.note_start(now, attempt);
        self.shaper.iter_mut().for_each(|it| it.note_start(attempt, command));
        self.uploads.iter_mut().for_each(|it| it.begin(attempt, &launch));
        self.launchers.launch(attempt, launch).await.map_err(|error| ("start a launcher", error))
    }
}
