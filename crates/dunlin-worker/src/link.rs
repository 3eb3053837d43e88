//! The worker's end of the protocol: it dials the server, and dials again for ever.

use std::io;
use std::time::{Duration, Instant};

use dunlin_api::Home;
use dunlin_api::protocol::wire::server_client::ServerClient;
use dunlin_api::protocol::{MAX_MESSAGE_BYTES, decode_order, wire};
use hyper_util::rt::TokioIo;
use tokio::net::UnixStream;
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;
use tonic::transport::Endpoint;

use crate::worker::Event;

const FIRST_PAUSE: Duration = Duration::from_millis(5);
/// Short, because a restarted server holds its clients until we are back.
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// One task does it all, so a link's last order always comes before the next link's opening.
pub(crate) async fn keep_linked(home: Home, events: UnboundedSender<Event>) {
    let mut pause = FIRST_PAUSE;
    loop {
        if let Ok((reports, orders)) = dial(home.clone()).await {
            let opened = Instant::now();
            events.send(Event::Linked(reports)).ok();
            if let Err(error) = relay(orders, &events).await {
                tracing::warn!("dropped the link to the server: {error}");
            }
            // A server whose disk is full drops each link at once.
            if opened.elapsed() > LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
        }
        events.send(Event::Unlinked).ok();
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

async fn dial(
    home: Home,
) -> anyhow::Result<(UnboundedSender<wire::Reports>, Streaming<wire::Orders>)> {
    let connector = tower::service_fn(move |_| {
        let socket = home.socket();
        async move {
            let socket = socket?;
            io::Result::Ok(TokioIo::new(UnixStream::connect(&socket.path).await?))
        }
    });
    let channel = Endpoint::from_static("http://dunlin").connect_with_connector(connector).await?;
    let mut client = ServerClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let (reports, outbox) = mpsc::unbounded_channel();
    Ok((reports, client.link(UnboundedReceiverStream::new(outbox)).await?.into_inner()))
}

async fn relay(
    mut inbound: Streaming<wire::Orders>,
    events: &UnboundedSender<Event>,
) -> anyhow::Result<()> {
    while let Ok(Some(wire::Orders { orders })) = inbound.message().await {
        let orders = orders.into_iter().filter_map(|order| decode_order(order).transpose());
        events.send(Event::Orders(orders.collect::<Result<_, _>>()?)).ok();
    }
    Ok(())
}
