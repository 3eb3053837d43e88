//! Sending output to a server on another machine while it is written, and holding back each result
//! until the server has all of that attempt's.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use dunlin_api::protocol::{CHUNK_BYTES, wire};
use dunlin_core::{AttemptId, Ended, Outcome, Report, Started, Usage};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::{Semaphore, watch};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Code, Status};

use crate::launchers::messages::Launch;
use crate::links::dialing::{Remote, signed};
use crate::worker::Event;

/// Between looks at an attempt's files. It doubles while they don't grow.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// So that heartbeats don't queue behind many.
const AT_ONCE: usize = 4;
/// How often a file may fail to be read or written, once its attempt has ended.
const MAX_MISHAPS: u32 = 60;

#[derive(Clone)]
pub(crate) enum Server {
    Absent,
    /// It reads our files where they are.
    AtHome,
    Remote(Box<Remote>),
}

pub(crate) struct Uploads {
    server: watch::Sender<Server>,
    open: BTreeMap<AttemptId, Upload>,
    /// Why the server could not take an attempt's output, until its result is acknowledged.
    failures: BTreeMap<AttemptId, String>,
    identity: String,
    /// Whether to delete what has been sent. A server's own worker must not, since its files may be
    /// the very ones that the active server reads.
    tidies: bool,
    turns: Arc<Semaphore>,
    events: UnboundedSender<Event>,
}

/// Of one attempt.
struct Upload {
    has_ended: watch::Sender<bool>,
    /// The result, once it has been kept from a keeper.
    held: Option<Ended>,
    files: Files,
    _task: AbortOnDropHandle<()>,
}

/// Each with whether it is of standard error.
type Files = Vec<(bool, PathBuf)>;

/// What a restart in place carries over. The server says how much of each file it has.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Handover {
    open: Vec<Inherited>,
    failures: Vec<(AttemptId, String)>,
}

#[derive(Serialize, Deserialize)]
struct Inherited {
    attempt: AttemptId,
    files: Files,
    has_ended: bool,
}

impl Uploads {
    pub(crate) fn new(identity: String, tidies: bool, events: UnboundedSender<Event>) -> Self {
        let (server, turns) = (watch::Sender::new(Server::Absent), Semaphore::new(AT_ONCE).into());
        Self {
            server,
            open: BTreeMap::new(),
            failures: BTreeMap::new(),
            identity,
            tidies,
            turns,
            events,
        }
    }

    pub(crate) fn send_to(&self, server: Server) {
        self.server.send_replace(server);
    }

    /// Call it before the launch.
    pub(crate) fn begin(&mut self, attempt: AttemptId, launch: &Launch) {
        let streams = [(false, Some(&launch.stdout)), (true, launch.stderr.as_ref())];
        let files: Files = streams
            .into_iter()
            .filter_map(|(of_stderr, to)| Some((of_stderr, to?.kept.clone()?)))
            .collect();
        // It would be of another cluster's job.
        files.iter().for_each(|(_, path)| drop(fs::remove_file(path)));
        self.follow(attempt, files);
    }

    pub(crate) fn hand_over(&self) -> Handover {
        Handover {
            open: self
                .open
                .iter()
                .map(|(id, it)| Inherited {
                    attempt: *id,
                    files: it.files.clone(),
                    has_ended: *it.has_ended.borrow(),
                })
                .collect(),
            failures: self.failures.clone().into_iter().collect(),
        }
    }

    pub(crate) fn inherit(&mut self, Handover { open, failures }: Handover) {
        self.failures.extend(failures);
        for Inherited { attempt, files, has_ended } in open {
            self.follow(attempt, files);
            if has_ended {
                self.note_exit(attempt, None);
            }
        }
    }

    fn follow(&mut self, attempt: AttemptId, files: Files) {
        let stream = |(of_stderr, path): (bool, PathBuf)| {
            let (identity, attempt) = (self.identity.clone(), Some(attempt.into()));
            let label = wire::Chunk { identity, attempt, of_stderr, ..wire::Chunk::default() };
            Stream { label, path, delivered: 0, is_confirmed: true }
        };
        let streams = files.iter().cloned().map(stream).collect();
        let (has_ended, events) = (watch::Sender::new(false), self.events.clone());
        let sent = keep_sending(
            streams,
            self.server.subscribe(),
            has_ended.subscribe(),
            self.turns.clone(),
        );
        let task =
            tokio::spawn(async move { drop(events.send(Event::Uploaded(attempt, sent.await))) });
        self.open.insert(
            attempt,
            Upload { has_ended, held: None, files, _task: AbortOnDropHandle::new(task) },
        );
    }

    /// Call it before the node hears of the exit.
    pub(crate) fn note_exit(&mut self, attempt: AttemptId, usage: Option<&Usage>) {
        if usage.is_some_and(|it| it.stdout.0 + it.stderr.0 == 0)
            || matches!(*self.server.borrow(), Server::AtHome)
        {
            self.finish(attempt, Ok(()));
        } else if let Some(upload) = self.open.get(&attempt) {
            upload.has_ended.send_replace(true);
        }
    }

    /// Returns the result, if it was held back.
    pub(crate) fn finish(&mut self, attempt: AttemptId, sent: Result<(), String>) -> Option<Ended> {
        let Upload { held, files, .. } = self.open.remove(&attempt)?;
        if let Err(failure) = sent {
            self.failures.insert(attempt, failure);
        } else if self.tidies {
            files.iter().for_each(|(_, file)| drop(fs::remove_file(file)));
            let is_last = self.open.keys().all(|other| other.job != attempt.job);
            files
                .first()
                .and_then(|(_, file)| file.parent())
                .filter(|_| is_last)
                .map(fs::remove_dir);
        }
        held
    }

    pub(crate) fn forget(&mut self, acknowledged: &[AttemptId]) {
        self.failures.retain(|attempt, _| !acknowledged.contains(attempt));
    }

    /// Returns whether the report is held back. To a keeper, an attempt runs until its output is in.
    pub(crate) fn hold_back(&mut self, report: &mut Report) -> bool {
        match report {
            Report::Ended(ended) => self.hold_result(ended),
            Report::Hello(hello) => {
                let held = hello.ended.extract_if(.., |ended| self.hold_result(ended));
                hello.running.extend(
                    held.map(|it| Started { attempt: it.attempt, at: it.started.unwrap_or(it.at) }),
                );
                false
            }
            _ => false,
        }
    }

    fn hold_result(&mut self, ended: &mut Ended) -> bool {
        if let Some(upload) = self.open.get_mut(&ended.attempt) {
            upload.held = Some(ended.clone());
            return true;
        }
        if let (Some(failure), Outcome::Exit(0)) =
            (self.failures.get(&ended.attempt), &ended.outcome)
        {
            ended.outcome = Outcome::Output { message: format!("{failure}; the worker keeps it") };
        }
        false
    }
}

/// Until the attempt has ended, and the server has its output or can't take it.
async fn keep_sending(
    mut streams: Vec<Stream>,
    mut server: watch::Receiver<Server>,
    mut has_ended: watch::Receiver<bool>,
    turns: Arc<Semaphore>,
) -> Result<(), String> {
    let (mut pause, mut is_last, mut mishaps) = (SHORTEST_PAUSE, false, 0);
    loop {
        tokio::select! {
            biased;
            Ok(()) = server.changed() => streams.iter_mut().for_each(|stream| stream.is_confirmed = false),
            _ = has_ended.changed(), if !is_last => is_last = true,
            () = sleep(pause) => {}
        }
        let mut remote = match server.borrow().clone() {
            Server::AtHome if is_last => return Ok(()),
            Server::AtHome | Server::Absent => continue,
            Server::Remote(remote) => remote,
        };
        let delivered =
            |streams: &[Stream]| streams.iter().map(|stream| stream.delivered).sum::<u64>();
        let (before, mut moved) = (delivered(&streams), server.clone());
        let sending = async {
            let _turn = turns.acquire().await;
            for stream in &mut streams {
                stream.send(&mut remote, is_last).await?;
            }
            Ok::<_, Status>(())
        };
        let sent = tokio::select! { sent = sending => sent, Ok(()) = moved.changed() => continue };
        match sent.as_ref().map_err(|failure| (failure.code(), failure.message())) {
            _ if !is_last => {}
            // The server has given the attempt up, or its limit has been lowered.
            Ok(()) | Err((Code::NotFound | Code::InvalidArgument, _)) => return Ok(()),
            Err((Code::Aborted, _)) if mishaps < MAX_MISHAPS => mishaps += 1,
            Err((Code::Aborted | Code::ResourceExhausted, failure)) => return Err(failure.into()),
            Err(_) => {}
        }
        pause = if delivered(&streams) > before {
            SHORTEST_PAUSE
        } else {
            LONGEST_PAUSE.min(pause * 2)
        };
    }
}

struct Stream {
    label: wire::Chunk,
    path: PathBuf,
    delivered: u64,
    /// Whether it was this server that said so.
    is_confirmed: bool,
}

impl Stream {
    async fn send(&mut self, remote: &mut Remote, is_last: bool) -> Result<(), Status> {
        let length = fs::metadata(&self.path).map_or(0, |file| file.len());
        let mut is_done =
            length == 0 || (self.delivered >= length && self.is_confirmed && !is_last);
        while !is_done {
            let offset = self.delivered.min(length);
            let mut data = vec![0; (length - offset).min(CHUNK_BYTES as u64) as usize];
            let read =
                File::open(&self.path).and_then(|file| file.read_exact_at(&mut data, offset));
            read.map_err(|error| {
                Status::aborted(format!("cannot read {}: {error}", self.path.display()))
            })?;
            let is_end = offset + data.len() as u64 == length;
            let chunk =
                wire::Chunk { offset, data, is_last: is_last && is_end, ..self.label.clone() };
            self.delivered =
                remote.client.upload(signed(chunk, Some(&remote.token))).await?.get_ref().length;
            (self.is_confirmed, is_done) = (true, is_end && self.delivered >= length);
        }
        Ok(())
    }
}
