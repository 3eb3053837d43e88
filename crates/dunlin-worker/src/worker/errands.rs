//! What people ask of the worker itself: a tunnel into an attempt, or a restart.

use dunlin_api::protocol::wire::errand::Kind;
use dunlin_api::protocol::wire::{self, tunnel::To};
use dunlin_core::{AttemptId, Instant};
use tokio::net::TcpStream;

use super::{Event, Worker};
use crate::launchers::messages::{Guest, Instruction};
use crate::sockets::listeners_under;
use crate::terminals::TerminalId;

impl Worker<'_> {
    pub(super) async fn run_errand(
        &mut self,
        now: Instant,
        wire::Errand { id, kind }: wire::Errand,
    ) {
        let done = match kind {
            Some(Kind::Restart(_)) => self.rehearse(Some(id)),
            Some(Kind::Tunnel(wire::Tunnel { attempt: Some(attempt), key, to: Some(to) })) => {
                self.open_tunnel(now, id, (attempt.into(), key), to).await
            }
            Some(Kind::HangUp(wire::Tunnel { attempt: Some(attempt), key, .. })) => {
                return self.hang_up(now, (attempt.into(), key)).await;
            }
            _ => Err("the worker is too old for that".into()),
        };
        done.unwrap_or_else(|refusal| self.links.refuse(id, refusal));
    }

    pub(super) async fn hang_up(&mut self, now: Instant, id @ (attempt, key): TerminalId) {
        match (self.terminals.hang_up(now, id), key) {
            (false, _) => {}
            (true, 0) => self.board.node.hang_up(now, attempt, &mut self.effects),
            (true, _) => self.launchers.instruct(attempt, &Instruction::Dismiss(key)).await,
        }
    }

    async fn open_tunnel(
        &mut self,
        now: Instant,
        errand: u64,
        id @ (attempt, key): TerminalId,
        to: To,
    ) -> Result<(), String> {
        match to {
            To::Port(port) | To::Probe(port) => {
                return self.reach_port(errand, attempt, port as u16, matches!(to, To::Probe(_)));
            }
            // The request may have been repeated.
            To::Terminal(_) | To::Shell(_) if self.terminals.has(id) => {}
            To::Terminal(_) => return Err("that terminal has been closed".into()),
            To::Shell(wire::tunnel::Shell { arguments, terminal, term }) => {
                self.launchers.pid_of(attempt).ok_or_else(|| has_ended(attempt))?;
                let opened = self.terminals.open(now, id, terminal.unwrap_or_default());
                let terminal =
                    opened.map_err(|error| format!("cannot open a terminal: {error}"))?;
                self.launchers
                    .instruct(
                        attempt,
                        &Instruction::Admit(Guest { key, arguments, terminal, term }.into()),
                    )
                    .await;
            }
        }
        self.terminals.join(id, errand, self.links.dial_back(errand));
        Ok(())
    }

    fn reach_port(
        &self,
        errand: u64,
        attempt: AttemptId,
        port: u16,
        is_probe: bool,
    ) -> Result<(), String> {
        let launcher = self.launchers.pid_of(attempt).ok_or_else(|| has_ended(attempt))?;
        let (dial, events) = (self.links.dial_back(errand), self.events.clone());
        let relayed = async move {
            let all = tokio::task::spawn_blocking(move || listeners_under(launcher))
                .await
                .unwrap_or_default();
            let address = *all.get(&port).ok_or_else(|| {
                let others = Vec::from_iter(all.keys().take(5).map(u16::to_string)).join(", ");
                let instead = if others.is_empty() { "" } else { ", but on " };
                format!("nothing in job {} listens on port {port}{instead}{others}", attempt.job)
            })?;
            let stream = if is_probe { None } else { Some(TcpStream::connect(address).await) };
            let stream = stream
                .transpose()
                .map_err(|error| format!("cannot connect to {address}: {error}"))?;
            if let Some((mut pipe, mut stream)) = dial.await.zip(stream) {
                stream.set_nodelay(true).ok();
                tokio::io::copy_bidirectional(&mut pipe, &mut stream).await.ok();
            }
            Ok(())
        };
        tokio::spawn(async move {
            relayed.await.map_err(|refusal| events.send(Event::Undone(errand, refusal)).ok())
        });
        Ok(())
    }
}

fn has_ended(attempt: AttemptId) -> String {
    format!("job {} is no longer running", attempt.job)
}
