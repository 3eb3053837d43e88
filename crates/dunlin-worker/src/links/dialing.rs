//! Keeping one link open: it dials each place where the keeper may be, and dials again for ever.

use std::io;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use dunlin_api::protocol::wire::server_client::ServerClient;
use dunlin_api::protocol::{
    EPOCH_HEADER, MAX_MESSAGE_BYTES, SERVER_HEADER, TOKEN_HEADER, decode_order, wire,
};
use dunlin_api::{AGENT, Home, Token, tls};
use dunlin_core::Keeper;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::metadata::MetadataMap;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status, Streaming};

use crate::worker::Event;

const FIRST_PAUSE: Duration = Duration::from_millis(5);
/// Short on the socket, because a restarted server holds its clients until we are back.
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_NETWORK_PAUSE: Duration = Duration::from_millis(500);
/// Where servers keep getting new addresses, each dead one would slow a failover.
const MOST_LEARNED: usize = 16;
const ANSWER_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Place {
    Socket(Home),
    Network(String),
}

#[derive(Clone)]
pub(crate) struct Route {
    places: Vec<Place>,
    /// How many of those it was given. Servers add each other's after them, the latest last.
    given: usize,
    /// A server gives its own worker one, if there are others to reach.
    pub(crate) token: Option<Token>,
}

/// To drop it is to hang up.
pub(crate) struct Link {
    pub(crate) reports: UnboundedSender<wire::Reports>,
    pub(crate) epoch: u64,
    pub(crate) place: Place,
    pub(crate) token: Option<Token>,
    /// Unless it is on the socket.
    pub(crate) remote: Option<Remote>,
    _held: oneshot::Sender<()>,
}

/// The dialer's half of a [`Link`].
struct Inbound {
    orders: Streaming<wire::Orders>,
    let_go: oneshot::Receiver<()>,
}

#[derive(Clone)]
pub(crate) struct Remote {
    pub(crate) client: ServerClient<Channel>,
    pub(crate) token: Token,
    /// Our end of the connection.
    pub(crate) own_ip: IpAddr,
}

pub(crate) fn signed<T>(message: T, token: Option<&Token>) -> Request<T> {
    let mut request = Request::new(message);
    if let Some(bearer) = token.and_then(|token| token.as_bearer().parse().ok()) {
        request.metadata_mut().insert("authorization", bearer);
    }
    request
}

/// One task does it all, so a link's last order always comes before the next link's opening.
pub(crate) async fn keep_linked(keeper: Keeper, mut route: Route, events: UnboundedSender<Event>) {
    let (mut pause, mut strangers, mut has_complained) = (FIRST_PAUSE, 0, false);
    for turn in 0.. {
        let place = route.places[turn % route.places.len()].clone();
        let address = if let Place::Network(address) = &place { Some(address) } else { None };
        let dialed = timeout(ANSWER_PATIENCE, route.dial(&place)).await;
        let (opened, was_linked) = (Instant::now(), matches!(dialed, Ok(Ok(_))));
        let failure = match dialed.unwrap_or(Err(Status::unavailable("it does not answer"))) {
            Ok((link, orders)) => {
                address
                    .filter(|_| keeper == Keeper::Server)
                    .inspect(|it| tracing::info!("linked to {it}"));
                has_complained = false;
                relay(keeper, link, orders, &mut route, &events).await.err()
            }
            Err(failure) => Some(failure),
        };
        if let Some(failure) = failure {
            let complaint =
                format!("{}: {}", address.map_or("the socket", |it| it), failure.message());
            strangers += usize::from(failure.code() == Code::FailedPrecondition);
            let is_hopeless = strangers == turn + 1 && strangers == route.places.len();
            if keeper == Keeper::Server && (is_hopeless || is_refusal(&failure)) {
                events.send(Event::Refused(complaint)).ok();
            } else if address.is_some() && !std::mem::replace(&mut has_complained, true) {
                tracing::warn!("no link to {complaint}; trying again");
            }
        }
        events.send(Event::Unlinked(keeper)).ok();

        // A server whose disk is full drops each link at once.
        if was_linked && opened.elapsed() > LONGEST_PAUSE {
            pause = FIRST_PAUSE;
        }
        if (turn + 1) % route.places.len() == 0 {
            sleep(pause).await;
            pause = (pause * 2).min(if address.is_some() {
                LONGEST_NETWORK_PAUSE
            } else {
                LONGEST_PAUSE
            });
        }
    }
}

/// To ask again would not help.
fn is_refusal(failure: &Status) -> bool {
    use Code::{InvalidArgument, PermissionDenied, Unauthenticated, Unimplemented};
    matches!(failure.code(), Unauthenticated | PermissionDenied | Unimplemented | InvalidArgument)
}

impl Route {
    pub(crate) fn new(places: Vec<Place>, token: Option<Token>) -> Self {
        Self { given: places.len(), places, token }
    }

    fn learn(&mut self, address: String) {
        let place = Place::Network(address);
        if !self.places.contains(&place) {
            self.places.push(place);
        }
        if self.places.len() > self.given + MOST_LEARNED {
            self.places.remove(self.given);
        }
    }

    /// It fails with `FailedPrecondition` if the token doesn't vouch for whoever answers.
    async fn dial(&mut self, place: &Place) -> Result<(Link, Inbound), Status> {
        let (mut client, remote) =
            self.connect(place).await.map_err(|error| match (error.kind(), place) {
                (io::ErrorKind::PermissionDenied, Place::Network(_)) => {
                    Status::failed_precondition(error.to_string())
                }
                _ => Status::unavailable(error.to_string()),
            })?;
        let (reports, outbox) = mpsc::unbounded_channel();
        let answer =
            client.link(signed(UnboundedReceiverStream::new(outbox), self.token.as_ref())).await;
        let headers = answer.as_ref().map_or_else(Status::metadata, |response| response.metadata());
        self.token = header(headers, TOKEN_HEADER).or(self.token.take());
        header(headers, SERVER_HEADER).into_iter().for_each(|active| self.learn(active));
        let epoch = header(headers, EPOCH_HEADER).unwrap_or(0);
        let (_held, let_go) = oneshot::channel();
        let link =
            Link { reports, epoch, place: place.clone(), token: self.token.clone(), remote, _held };
        Ok((link, Inbound { orders: answer?.into_inner(), let_go }))
    }

    async fn connect(&self, place: &Place) -> io::Result<(ServerClient<Channel>, Option<Remote>)> {
        match place {
            Place::Socket(home) => {
                Ok((over(UnixStream::connect(&home.socket()?.path).await?).await?, None))
            }
            Place::Network(address) => {
                let token = self.token.clone().ok_or(io::Error::other("there is no token"))?;
                let stream = tls::dial(address, &token, tls::HTTP_2).await?;
                let own_ip = stream.get_ref().0.local_addr()?.ip();
                let client = over(stream).await?;
                Ok((client.clone(), Some(Remote { client, token, own_ip })))
            }
        }
    }
}

fn header<T: std::str::FromStr>(headers: &MetadataMap, name: &str) -> Option<T> {
    headers.get(name)?.to_str().ok()?.parse().ok()
}

/// It never reconnects, since a new connection needs a new hello.
async fn over(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> io::Result<ServerClient<Channel>> {
    let mut stream = Some(TokioIo::new(stream));
    let once = tower::service_fn(move |_| {
        std::future::ready(stream.take().ok_or(io::Error::other("it was lost")))
    });
    let endpoint =
        Endpoint::from_static("http://dunlin").user_agent(AGENT).map_err(io::Error::other)?;
    let channel = endpoint.connect_with_connector(once).await.map_err(io::Error::other)?;
    Ok(ServerClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES))
}

/// Until either end hangs up.
async fn relay(
    keeper: Keeper,
    link: Link,
    Inbound { orders: mut inbound, let_go }: Inbound,
    route: &mut Route,
    events: &UnboundedSender<Event>,
) -> Result<(), Status> {
    events.send(Event::Linked(keeper, link.into())).ok();
    let relayed = async {
        while let Some(wire::Orders { orders }) = inbound.message().await? {
            for order in &orders {
                if let Some(wire::order::Kind::Standbys(standbys)) = &order.kind {
                    standbys.addresses.iter().for_each(|address| route.learn(address.clone()));
                }
            }
            let errand = |order: &wire::Order| {
                if let Some(wire::order::Kind::Errand(it)) = &order.kind {
                    Some(it.clone())
                } else {
                    None
                }
            };
            let errands: Vec<_> = orders.iter().filter_map(errand).collect();
            let orders = orders.into_iter().filter_map(|order| decode_order(order).transpose());
            let orders =
                orders.collect::<Result<_, _>>().map_err(|it| Status::internal(it.to_string()))?;
            events.send(Event::Orders(keeper, orders)).ok();
            errands.into_iter().for_each(|errand| drop(events.send(Event::Errand(errand))));
        }
        Ok(())
    };
    tokio::select! { relayed = relayed => relayed, _ = let_go => Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_route_forgets_the_oldest_address_that_it_learned_and_none_that_it_was_given() {
        let place = |number: usize| Place::Network(number.to_string());
        let mut route = Route::new(vec![place(0)], None);
        (0..=MOST_LEARNED + 1).chain([0, 5]).for_each(|number| route.learn(number.to_string()));
        let kept = [0].into_iter().chain(2..=MOST_LEARNED + 1);
        assert!(route.places.into_iter().eq(kept.map(place)));
    }
}
