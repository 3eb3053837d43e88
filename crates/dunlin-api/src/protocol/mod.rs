//! The worker protocol (`proto/worker.proto`), and the core's messages in and out of it.

mod gpus;
mod net;
mod orders;
mod overcommit;
mod probes;
mod reports;

use dunlin_core::units::micros;
use dunlin_core::{Affinity, Bytes, MilliCpus, Named, Resources, UserId};

pub use self::orders::{Assignment, decode_order, encode_order};
pub use self::reports::{decode_report, encode_report};

#[allow(unreachable_pub, clippy::large_enum_variant)]
pub mod wire {
    tonic::include_proto!("dunlin.worker.v1");
}

/// Room for a batch of grants whose commands and lines are all of the largest size.
pub const MAX_MESSAGE_BYTES: usize = 1 << 30;

/// The headers in which a server gives its epoch, and a standby the active server's address.
pub const EPOCH_HEADER: &str = "dunlin-epoch";
pub const SERVER_HEADER: &str = "dunlin-server";
/// On the socket of a server that shares its store: a token with which its own worker can reach
/// the others.
pub const TOKEN_HEADER: &str = "dunlin-token";

/// The identity of the worker of a server on SQLite, whatever the host is called today.
pub const OWN_WORKER: &str = "own";
/// The most in one [`wire::Chunk`].
pub const CHUNK_BYTES: usize = 1 << 20;

/// A worker asks to upgrade this path, with the id of an errand after it.
pub const TUNNEL_PATH: &str = "/dunlin.worker.v1.Server/Tunnel/";

/// A message that lacks a part which every version has.
#[derive(Debug, thiserror::Error)]
#[error("a message of the worker protocol has no {0}")]
pub struct Malformed(&'static str);

impl From<Resources> for wire::Resources {
    fn from(Resources { cpus, mem, gpus, named }: Resources) -> Self {
        let Affinity { labels, user, cards, needs } = named.affinity().clone();
        let (labels, user) = (labels.into_iter().collect(), user.map(|user| user.0));
        Self {
            milli_cpus: cpus.0,
            mem: mem.0,
            gpus,
            named: named.to_map(),
            labels,
            user,
            cards: cards.into_iter().map(Into::into).collect(),
            needs: needs.map(Into::into),
            long_gpus: named.long_gpus(),
        }
    }
}

impl From<wire::Resources> for Resources {
    fn from(
        wire::Resources { milli_cpus, mem, gpus, named, labels, user, cards, needs, long_gpus }: wire::Resources,
    ) -> Self {
        let affinity = Affinity {
            labels: labels.into_iter().collect(),
            user: user.map(UserId),
            cards: cards.into_iter().map(Into::into).collect(),
            needs: needs.map(Into::into),
        };
        let mut named = Named::new(named, affinity);
        named.set_long_gpus(long_gpus);
        Self { cpus: MilliCpus(milli_cpus), mem: Bytes(mem), gpus, named }
    }
}
