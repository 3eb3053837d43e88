//! The server's end of the worker protocol: one gRPC stream for each link.

use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};

use dunlin_api::protocol::wire::server_server::{Server, ServerServer};
use dunlin_api::protocol::{EPOCH_HEADER, OWN_WORKER, TOKEN_HEADER, decode_report, wire};
use dunlin_api::{Token, wall_clock};
use dunlin_core::{Bytes, Ended, Hello, Instant, LinkId, MilliCpus, Report, Resources, UserId};
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio_stream::Stream;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::metadata::MetadataMap;
use tonic::{Code, Request, Response, Status, Streaming};

use super::uploads;
use crate::engine::Engine;
use crate::listening::caller::Caller;
use crate::posts::Post;
use crate::rejection::as_status;
use crate::state::State;
use crate::store;

/// Less than this between our clock and a worker's is put down to the network.
const LEAST_SKEW_US: u64 = 1_000_000;
/// Room for a hello with tens of thousands of results.
const MAX_REPORTS_BYTES: usize = 64 << 20;
const MAX_NAME_BYTES: usize = 255;
const MAX_NAMED: usize = 1000;

/// To drop it is to hang up.
pub(crate) struct Link {
    orders: UnboundedSender<Result<wire::Orders, Status>>,
    pub(crate) profile: wire::Profile,
    pub(crate) gauges: wire::Gauges,
    pub(crate) caller: Caller,
    /// The worker's, once it has said hello.
    name: Option<String>,
    logged_as: Option<LinkId>,
    /// What to add to the worker's instants.
    skew_us: i64,
}

impl Link {
    pub(crate) fn send(&self, orders: wire::Orders) {
        self.orders.send(Ok(orders)).ok();
    }

    pub(crate) fn send_one(&self, kind: wire::order::Kind) {
        self.send(wire::Orders { orders: vec![wire::Order { kind: Some(kind) }] });
    }

    pub(crate) fn send_standbys(&self, standbys: &[String]) {
        if !standbys.is_empty() {
            self.send_one(wire::order::Kind::Standbys(wire::Standbys {
                addresses: standbys.into(),
            }));
        }
    }

    fn log_once(&mut self, id: LinkId) {
        if let (Some(name), None) = (&self.name, self.logged_as) {
            tracing::info!(worker = name, "worker {name} is on link {}", id.0);
            self.logged_as = Some(id);
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let (Some(name), Some(LinkId(number))) = (&self.name, self.logged_as) {
            tracing::info!(worker = name, "worker {name} is off link {number}");
        }
    }
}

pub(crate) fn router(engine: Engine, peer_token: Option<Token>) -> axum::Router {
    let links = Links { engine, peer_token, opened: AtomicU64::new(0) };
    let service = ServerServer::new(links).max_decoding_message_size(MAX_REPORTS_BYTES);
    axum::Router::new()
        .route_service("/dunlin.worker.v1.Server/Link", service.clone())
        .route_service("/dunlin.worker.v1.Server/Upload", service)
}

struct Links {
    engine: Engine,
    peer_token: Option<Token>,
    opened: AtomicU64,
}

#[tonic::async_trait]
impl Server for Links {
    type LinkStream = Pin<Box<dyn Stream<Item = Result<wire::Orders, Status>> + Send>>;

    async fn link(
        &self,
        request: Request<Streaming<wire::Reports>>,
    ) -> Result<Response<Self::LinkStream>, Status> {
        let caller =
            request.extensions().get::<Caller>().cloned().expect("the gate names every caller");
        let for_own = self
            .peer_token
            .as_ref()
            .filter(|_| caller.is_local)
            .and_then(|it| it.reveal().parse().ok());
        let introduce =
            |headers: &mut MetadataMap| for_own.map(|token| headers.insert(TOKEN_HEADER, token));

        let id = LinkId(self.opened.fetch_add(1, Ordering::Relaxed));
        let (orders, outbox) = mpsc::unbounded_channel();
        let link = Link {
            orders,
            profile: wire::Profile::default(),
            gauges: wire::Gauges::default(),
            caller,
            name: None,
            logged_as: None,
            skew_us: 0,
        };
        let open = move |state: &mut State| {
            state.must_be_active()?;
            link.send_standbys(&state.standing.standbys);
            state.links.insert(id, link);
            Ok(state.store.seat().unwrap_or(0))
        };
        let epoch = match self
            .engine
            .write_unchecked(open, |_, epoch| Ok(epoch))
            .await
            .map_err(as_status)
        {
            Ok(epoch) => epoch,
            Err(mut refusal) => {
                introduce(refusal.metadata_mut());
                return Err(refusal);
            }
        };
        tokio::spawn(relay(self.engine.clone(), id, request.into_inner()));
        let mut response =
            Response::new(Box::pin(UnboundedReceiverStream::new(outbox)) as Self::LinkStream);
        response.metadata_mut().insert(EPOCH_HEADER, epoch.into());
        introduce(response.metadata_mut());
        Ok(response)
    }

    async fn upload(
        &self,
        request: Request<wire::Chunk>,
    ) -> Result<Response<wire::Uploaded>, Status> {
        uploads::receive(&self.engine, request.into_inner()).await.map(Response::new)
    }
}

async fn relay(engine: Engine, id: LinkId, mut inbound: Streaming<wire::Reports>) {
    let complain = |status: &Status| {
        if matches!(status.code(), Code::OutOfRange | Code::Internal) {
            tracing::warn!("dropped a worker's link: {}", status.message());
        }
    };
    while let Ok(Some(message)) = inbound.message().await.inspect_err(complain) {
        engine.tell(move |state| {
            if let Err(complaint) = state.receive(id, message) {
                tracing::warn!("dropped a worker's link: {complaint}");
                state
                    .links
                    .get(&id)
                    .map(|link| link.orders.send(Err(Status::invalid_argument(complaint))));
                state.drop_link(id);
            }
        });
    }
    engine.tell(move |state| state.drop_link(id));
}

impl State {
    pub(crate) fn drop_revoked_links(&mut self) -> store::Result<()> {
        for token in self.store.tokens()?.into_iter().filter(|token| token.revoked.is_some()) {
            let links = self.links.iter().filter(|(_, link)| link.caller.token == Some(token.id));
            links
                .map(|(id, _)| *id)
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|id| self.drop_link(id));
        }
        Ok(())
    }

    fn drop_link(&mut self, id: LinkId) {
        self.links.remove(&id);
        self.scheduler.handle_disconnect(id);
    }

    fn receive(&mut self, id: LinkId, message: wire::Reports) -> Result<(), String> {
        let (Some(link), now) = (self.links.get_mut(&id), wall_clock()) else { return Ok(()) };
        if let Some(profile) = message.profile {
            link.profile = profile;
        }
        for wire::Refusal { errand, message } in message.refusals {
            self.errands.answer(errand, Err(message));
        }
        if let Some(gauges) = message.gauges {
            link.gauges = gauges;
        }
        if let Some(clock) = message.clock.filter(|clock| clock.abs_diff(now.0) > LEAST_SKEW_US) {
            link.skew_us = now.0.wrapping_sub(clock).cast_signed();
        }
        for report in message.reports {
            let Some(mut report) = decode_report(report).map_err(|it| it.to_string())? else {
                continue;
            };
            if let Report::Hello(hello) = &mut report {
                let needs_lease =
                    self.post == Post::Server && (self.store.is_shared() || !link.caller.is_local);
                check_hello(hello, link.caller.is_local, needs_lease)?;
                link.name = Some(hello.name.clone());
                if !link.profile.takes_owners {
                    hello.capacity = hello.capacity.clone().for_user(UserId::named(&self.user));
                }
            }
            correct_clock(&mut report, link.skew_us);
            self.scheduler.handle_report(now, id, &report);
        }
        // While the store fails, every link closes and opens several times a second.
        if self.trouble.is_none() {
            link.log_once(id);
        }
        Ok(())
    }
}

fn check_hello(hello: &Hello, is_local: bool, needs_lease: bool) -> Result<(), String> {
    let is_plain = |text: &&String| {
        text.len() <= MAX_NAME_BYTES && !text.contains(|c: char| c.is_control() || c == ',')
    };
    let Resources { cpus, mem, gpus, ref named } = hello.capacity;
    let loan = hello.loan.iter().flat_map(|loan| [&loan.pool, &loan.allocation]);
    if ![&hello.name, &hello.host, &hello.identity].into_iter().chain(loan).all(|it| is_plain(&it))
    {
        Err(format!(
            "a worker's name, host, identity and allocation have at most {MAX_NAME_BYTES} bytes, and no commas or control characters"
        ))
    } else if MilliCpus::from_cpus(cpus.as_cpus()).is_none()
        || mem > Bytes::MAX
        || gpus > u16::MAX.into()
    {
        Err("a worker has at most a billion CPUs, an exabyte and 65,535 GPUs, and some CPU".into())
    } else if named.iter().count() + named.affinity().labels.len() > MAX_NAMED {
        Err(format!("a worker has at most {MAX_NAMED} labels and named resources"))
    } else if !is_local && hello.identity == OWN_WORKER {
        Err(format!("only the server's own worker has the identity {OWN_WORKER:?}"))
    } else if needs_lease && hello.lease.is_none() {
        Err("this worker must ask for a lease".into())
    } else {
        Ok(())
    }
}

fn correct_clock(report: &mut Report, skew_us: i64) {
    let correct = |at: &mut Instant| at.0 = at.0.saturating_add_signed(skew_us);
    let correct_ended =
        |ended: &mut Ended| ended.started.iter_mut().chain([&mut ended.at]).for_each(correct);
    match report {
        Report::Started(started) => correct(&mut started.at),
        Report::Ended(ended) => correct_ended(ended),
        Report::Hello(hello) => {
            hello.ends.iter_mut().for_each(correct);
            hello.running.iter_mut().for_each(|started| correct(&mut started.at));
            hello.ended.iter_mut().for_each(correct_ended);
        }
        _ => {}
    }
}
