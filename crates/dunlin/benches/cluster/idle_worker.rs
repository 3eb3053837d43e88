//! A worker that speaks the real protocol, with the real node, and spawns nothing.

use std::time::Duration;

use dunlin_api::protocol::wire::server_client::ServerClient;
use dunlin_api::protocol::{Assignment, decode_order, encode_report, wire};
use dunlin_api::{Token, tls, wall_clock};
use dunlin_core::net::Traffic;
use dunlin_core::{
    Action, Incarnation, Instant, Node, NodeEffects, Order, Outcome, Report, Resources,
};
use hyper_util::rt::TokioIo;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::Endpoint;

pub(crate) const CPUS: u64 = 4;

/// Keeps this many of them at the server, while `measure` runs on another thread.
pub(crate) fn beside_crowd<T: Send + 'static>(
    workers: usize,
    address: &str,
    token: &Token,
    measure: impl FnOnce() -> T + Send + 'static,
) -> T {
    crate::rig::runtime().block_on(async {
        let mut crowd = JoinSet::new();
        for number in 0..workers {
            crowd.spawn(serve(format!("idle-{number}"), address.into(), token.clone(), None));
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        tokio::select! {
            measured = tokio::task::spawn_blocking(measure) => measured.unwrap(),
            ended = crowd.join_next() => panic!("a worker failed: {ended:?}"),
        }
    })
}

/// Each task succeeds as soon as it starts, but a `sleep`, which never ends. With `shaping` it reports that traffic, and says when
/// it is sent shares.
pub(crate) async fn serve(
    name: String,
    address: String,
    token: Token,
    shaping: Option<(Traffic, mpsc::UnboundedSender<std::time::Instant>)>,
) -> anyhow::Result<()> {
    let mut stream = Some(TokioIo::new(tls::dial(&address, &token, tls::HTTP_2).await?));
    let connector =
        tower::service_fn(move |_| std::future::ready(stream.take().ok_or("it was lost")));
    let channel = Endpoint::from_static("http://dunlin").connect_with_connector(connector).await?;
    let (link, outbox) = mpsc::unbounded_channel();
    let mut request = tonic::Request::new(UnboundedReceiverStream::new(outbox));
    request.metadata_mut().insert("authorization", token.as_bearer().parse()?);
    let mut inbound = ServerClient::new(channel).link(request).await?.into_inner();

    let node = Node::new(name.clone(), name, Incarnation(1), Resources::cpus(CPUS), Duration::ZERO);
    let (mut node, mut out) = (node.with_lease(None), NodeEffects::<Assignment>::default());
    let mut profile = Some(wire::Profile { takes_owners: true, ..wire::Profile::default() });
    node.handle_connect(wall_clock(), &mut out);
    out.reports
        .extend(shaping.as_ref().map(|(traffic, _)| Report::Traffic(traffic.clone().into())));
    loop {
        while let Some(action) = out.actions.pop() {
            match action {
                Action::Start { command, .. } if command.command.arguments[0] == "sleep" => {}
                Action::Start { attempt, .. } => {
                    node.handle_exit(
                        wall_clock(),
                        attempt,
                        Outcome::Exit(0),
                        Some(Box::default()),
                        &mut out,
                    );
                }
                Action::Redial => anyhow::bail!("the server has gone silent"),
                _ => {}
            }
        }
        if !out.reports.is_empty() {
            let reports =
                out.reports.drain(..).map(|report| encode_report(report, Instant(0))).collect();
            link.send(wire::Reports { profile: profile.take(), reports, ..Default::default() })?;
        }
        let pause = node.next_timeout().unwrap_or(Instant::NEVER) - wall_clock();
        match tokio::time::timeout(pause, inbound.message()).await {
            Err(_) => node.handle_timeout(wall_clock(), &mut out),
            Ok(message) => {
                for order in message?.ok_or(anyhow::anyhow!("the server hung up"))?.orders {
                    match (decode_order(order)?, &shaping) {
                        (Some(Order::Shares(_)), Some((_, told))) => {
                            told.send(std::time::Instant::now())?
                        }
                        (Some(order), _) => node.handle_order(wall_clock(), &order, &mut out),
                        (None, _) => {}
                    }
                }
            }
        }
    }
}
