//! The server's end of the worker protocol: one gRPC stream for each link.

use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};

use dunlin_api::protocol::wire::server_server::{Server, ServerServer};
use dunlin_api::protocol::{MAX_MESSAGE_BYTES, Malformed, decode_report, wire};
use dunlin_api::wall_clock;
use dunlin_core::{LinkId, Report};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_stream::{Stream, StreamExt};
use tonic::{Request, Response, Status, Streaming};

use crate::engine::Engine;
use crate::state::{Link, State};

pub(crate) fn router(engine: Engine) -> axum::Router {
    let links = Links { engine, opened: AtomicU64::new(0) };
    let service = ServerServer::new(links).max_decoding_message_size(MAX_MESSAGE_BYTES);
    axum::Router::new().route_service("/dunlin.worker.v1.Server/Link", service)
}

struct Links {
    engine: Engine,
    opened: AtomicU64,
}

#[tonic::async_trait]
impl Server for Links {
    type LinkStream = Pin<Box<dyn Stream<Item = Result<wire::Orders, Status>> + Send>>;

    async fn link(
        &self,
        request: Request<Streaming<wire::Reports>>,
    ) -> Result<Response<Self::LinkStream>, Status> {
        let id = LinkId(self.opened.fetch_add(1, Ordering::Relaxed));
        let (orders, outbox) = mpsc::unbounded_channel();
        let link = Link { orders, profile: wire::Profile::default() };
        self.engine.tell(move |state| drop(state.links.insert(id, link)));

        let engine = self.engine.clone();
        tokio::spawn(async move {
            if let Err(error) = relay(&engine, id, request.into_inner()).await {
                tracing::warn!("dropped a worker's link: {error}");
            }
            engine.tell(move |state| {
                state.links.remove(&id);
                state.scheduler.handle_disconnect(id);
            });
        });
        Ok(Response::new(Box::pin(UnboundedReceiverStream::new(outbox).map(Ok))))
    }
}

async fn relay(
    engine: &Engine,
    id: LinkId,
    mut inbound: Streaming<wire::Reports>,
) -> Result<(), Malformed> {
    while let Ok(Some(wire::Reports { profile, reports })) = inbound.message().await {
        let reports = reports.into_iter().filter_map(|report| decode_report(report).transpose());
        let reports = reports.collect::<Result<_, _>>()?;
        engine.tell(move |state| receive(state, id, profile, reports));
    }
    Ok(())
}

fn receive(state: &mut State, id: LinkId, profile: Option<wire::Profile>, reports: Vec<Report>) {
    let Some(link) = state.links.get_mut(&id) else { return };
    if let Some(profile) = profile {
        link.profile = profile;
    }
    let now = wall_clock();
    for report in &reports {
        state.scheduler.handle_report(now, id, report);
    }
}
