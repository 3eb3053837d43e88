//! Restarting in place: a rehearsal, the [handover](crate::handover), and taking over from it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;

use dunlin_api::restart::invocation;
use dunlin_core::Instant;
use nix::sys::wait::waitpid;
use nix::unistd::Pid;

use super::{Event, Worker};
use crate::handover::{Handover, KeptFiles, blank_file};
use crate::shaper::handle::ShaperHandle;
use crate::sys::take_inherited;
use crate::uploads::Uploads;

/// One that is under way.
pub(super) struct Restart {
    /// If it was not a signal that asked.
    errand: Option<u64>,
    /// The process of the rehearsal, while it runs.
    pub(super) rehearsal: Option<Pid>,
    pub(super) is_rehearsed: bool,
    /// The places of the GPUs that tasks held, and the rehearsal was therefore asked about.
    gpus: BTreeSet<u16>,
}

impl Worker<'_> {
    /// After `exec` there is no way back, so the binary first shows that it could take over.
    pub(super) fn rehearse(&mut self, errand: Option<u64>) -> Result<(), String> {
        if self.member.stay.loan.is_some() {
            return Err("it is a pool's, and a new allocation has the new binary".into());
        } else if self.board.node.is_leaving() {
            return Err("it is leaving".into());
        } else if self.restart.is_some() {
            return Err("it is restarting already".into());
        }
        let file = blank_file().map_err(cannot_hand_over)?;
        let flag = self
            .handover(&file, &mut KeptFiles::default())
            .write(&file)
            .map_err(cannot_hand_over)?;
        let ((rehearsal, verdict), events) =
            (invocation().rehearse(Some(flag)), self.events.clone());
        self.restart =
            Some(Restart { errand, rehearsal, is_rehearsed: false, gpus: self.held_gpus() });
        tokio::spawn(async move {
            let verdict = verdict.await;
            drop(file);
            events.send(Event::Rehearsed(verdict)).ok();
        });
        Ok(())
    }

    pub(super) fn note_rehearsal(&mut self, verdict: Result<(), String>) {
        match (verdict, self.restart.take()) {
            (Ok(()), Some(restart)) => {
                self.restart = Some(Restart { rehearsal: None, is_rehearsed: true, ..restart })
            }
            (Err(cause), restart) => self.refuse_restart(restart.and_then(|it| it.errand), cause),
            (Ok(()), None) => {}
        }
    }

    /// Every event that has come must have been handled. It returns unless it restarts.
    pub(super) fn restart_if_rehearsed(&mut self) {
        let Some(Restart { errand, gpus, .. }) = self.restart.take_if(|it| it.is_rehearsed) else {
            return;
        };
        let done = if self.held_gpus().is_subset(&gpus) {
            Err(self.become_successor())
        } else {
            self.rehearse(errand)
        };
        done.unwrap_or_else(|cause| self.refuse_restart(errand, cause));
    }

    fn held_gpus(&self) -> BTreeSet<u16> {
        self.board.hand_over().attempts().flat_map(|(_, places)| places.iter().copied()).collect()
    }

    /// It returns only if it fails.
    fn become_successor(&self) -> String {
        tracing::info!("restarting, with {} tasks running", self.board.node.running());
        let become_again = |file: File| {
            let mut kept_files = KeptFiles::default();
            let flag = self.handover(&file, &mut kept_files).write(&file)?;
            let failure =
                kept_files.set_outlives_exec(true).map(|()| invocation().become_again(Some(flag)));
            kept_files.set_outlives_exec(false)?;
            Ok(failure?)
        };
        blank_file().and_then(become_again).unwrap_or_else(cannot_hand_over)
    }

    pub(super) fn refuse_restart(&self, errand: Option<u64>, cause: String) {
        tracing::error!("cannot restart: {cause}");
        errand.into_iter().for_each(|errand| self.links.refuse(errand, cause.clone()));
    }

    /// The tenure and the clock have been taken over already.
    pub(super) fn inherit(&mut self, now: Instant, handover: Handover) -> io::Result<()> {
        take_inherited(handover.file)?;
        handover.node.attempts().for_each(|(attempt, _)| self.gauges.inherit(now, attempt));
        self.board.inherit(handover.node);

        self.launchers.inherit(handover.launchers)?;
        if let Some(uploads) = &mut self.uploads {
            uploads.inherit(handover.uploads);
        }
        self.gpus.inherit(handover.gpus);
        self.terminals.inherit(now, handover.terminals)?;
        handover.shaper.map(|pid| waitpid(Pid::from_raw(pid), None));
        self.shaper = self.member.shaping.clone().map(|it| {
            ShaperHandle::new(it, handover.needs.into_iter().collect(), self.events.clone())
        });
        self.last_linked = now;
        tracing::info!("restarted as Dunlin {}", env!("CARGO_PKG_VERSION"));
        Ok(())
    }

    fn handover<'a>(&'a self, file: &'a File, kept_files: &mut KeptFiles<'a>) -> Handover {
        Handover {
            file: kept_files.leave(file),
            home_lock: self.member.lock.as_ref().map(|lock| kept_files.leave(lock)),
            launchers_lock: kept_files.leave(&self.tenure.lock),
            name: self.member.machine.name.clone(),
            incarnation: self.tenure.incarnation,
            tree: self.tenure.tree.clone(),
            born: self.clock.born,
            lease_timer: self.clock.lease_timer(),
            stay_ends: self.member.stay.ends,
            node: self.board.hand_over(),
            launchers: self.launchers.hand_over(kept_files),
            uploads: self.uploads.as_ref().map(Uploads::hand_over).unwrap_or_default(),
            gpus: self.gpus.hand_over(),
            terminals: self.terminals.hand_over(kept_files),
            shaper: self.shaper.as_ref().and_then(ShaperHandle::pid).map(Pid::as_raw),
            needs: self.shaper.iter().flat_map(|shaper| shaper.attempts.clone()).collect(),
        }
    }
}

fn cannot_hand_over(error: io::Error) -> String {
    format!("cannot hand its tasks over: {error}")
}
