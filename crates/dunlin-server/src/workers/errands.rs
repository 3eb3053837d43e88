//! What a person asks of one worker, and waits for. The scheduler has no part in it.

use std::collections::HashMap;

use dunlin_api::protocol::wire;
use dunlin_api::tunnel::Pipe;
use dunlin_api::{ApiError, ErrorKind};
use dunlin_core::LinkId;
use tokio::sync::oneshot;

use crate::state::State;

/// The worker's end of a tunnel, or why it refuses.
pub(crate) type Answer = Result<Pipe, String>;

#[derive(Default)]
pub(crate) struct Errands(HashMap<u64, oneshot::Sender<Answer>>);

impl Errands {
    pub(crate) fn answer(&mut self, id: u64, answer: Answer) {
        self.0.remove(&id).map(|asker| asker.send(answer));
    }
}

impl State {
    /// `name` is the worker's.
    pub(crate) fn send_errand(
        &mut self,
        (link, name): (Option<LinkId>, &str),
        kind: wire::errand::Kind,
    ) -> Result<oneshot::Receiver<Answer>, ApiError> {
        let Some(link) = link.and_then(|link| self.links.get(&link)) else {
            return Err(ErrorKind::Elsewhere.because(format!("{name} is out of touch")));
        };
        if !link.profile.takes_errands {
            let version = &link.profile.version;
            let message = format!(
                "{name} runs Dunlin {version}, which is too old for that; drain it, and start it again"
            );
            return Err(ErrorKind::Refused.because(message));
        }
        // Whoever knows it can pose as that worker's end of the tunnel.
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        let (id, (asker, answer)) = (high ^ low, oneshot::channel());
        self.errands.0.retain(|_, asker| !asker.is_closed());
        self.errands.0.insert(id, asker);
        link.send_one(wire::order::Kind::Errand(wire::Errand { id, kind: Some(kind) }));
        Ok(answer)
    }
}
