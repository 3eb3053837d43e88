//! How a refusal looks in HTTP, and in gRPC.

use axum::Json;
use axum::extract::Request;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, USER_AGENT, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use dunlin_api::protocol::SERVER_HEADER;
use dunlin_api::{ApiError, ErrorKind};
use dunlin_core::Bytes;
use tonic::{Code, Status};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Its response has the error as an extension too.
pub(crate) struct Rejection(pub(crate) ApiError);

impl From<ApiError> for Rejection {
    fn from(error: ApiError) -> Self {
        Self(error)
    }
}

/// Its status tells it from any other request that is invalid.
pub(crate) fn too_large(limit: usize) -> Response {
    let message = format!("the request is past the limit of {}", Bytes(limit as u64));
    (StatusCode::PAYLOAD_TOO_LARGE, Json(ErrorKind::Invalid.because(message))).into_response()
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let (status, header) = match self.0.kind {
            ErrorKind::Invalid => (StatusCode::BAD_REQUEST, None),
            ErrorKind::Unauthorized => {
                (StatusCode::UNAUTHORIZED, Some((WWW_AUTHENTICATE, "Bearer")))
            }
            ErrorKind::Forbidden => (StatusCode::FORBIDDEN, None),
            ErrorKind::NotFound => (StatusCode::NOT_FOUND, None),
            ErrorKind::Refused => (StatusCode::CONFLICT, None),
            ErrorKind::TooFast => (StatusCode::TOO_MANY_REQUESTS, Some((RETRY_AFTER, "1"))),
            ErrorKind::Stopping | ErrorKind::Elsewhere => {
                (StatusCode::SERVICE_UNAVAILABLE, Some((RETRY_AFTER, "1")))
            }
            ErrorKind::Storage | ErrorKind::Other => (StatusCode::INTERNAL_SERVER_ERROR, None),
        };
        let mut response = (status, Json(&self.0)).into_response();
        response
            .headers_mut()
            .extend(header.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response.extensions_mut().insert(self.0);
        response
    }
}

pub(crate) fn as_status(ApiError { kind, message, server }: ApiError) -> Status {
    let code = match kind {
        ErrorKind::Invalid => Code::InvalidArgument,
        ErrorKind::Unauthorized => Code::Unauthenticated,
        ErrorKind::Forbidden => Code::PermissionDenied,
        ErrorKind::NotFound => Code::NotFound,
        _ => Code::Unavailable,
    };
    let mut status = Status::new(code, message);
    if let Some(server) = server.and_then(|server| server.parse().ok()) {
        status.metadata_mut().insert(SERVER_HEADER, server);
    }
    status
}

pub(crate) async fn no_such_route(request: Request) -> Rejection {
    let asked = request.uri().path().split('/').nth(1).unwrap_or_default();
    let lack = match asked.strip_prefix('v').and_then(|number| number.parse::<u32>().ok()) {
        Some(2..) => format!("has version v1 of the API, and the request is for {asked}"),
        _ => "has no such route".into(),
    };
    ErrorKind::NotFound
        .because(format!("this server, Dunlin {VERSION}, {lack}{}", sender(&request)))
        .into()
}

/// For a call of the worker protocol that we have no route for.
pub(crate) fn other_protocol(request: &Request) -> Option<Status> {
    let call = request.uri().path().strip_prefix("/dunlin.worker.")?;
    Some(Status::unimplemented(format!(
        "this server, Dunlin {VERSION}, speaks v1 of the worker protocol, and the call is for {call}{}",
        sender(request)
    )))
}

fn sender(request: &Request) -> String {
    let agent = request.headers().get(USER_AGENT).and_then(|agent| agent.to_str().ok());
    let version = agent.and_then(|agent| agent.strip_prefix("dunlin/")?.split(' ').next());
    version.map_or(String::new(), |version| format!("; you have Dunlin {version}"))
}

/// Gives axum's own rejections, which are plain text, the shape of ours.
pub(crate) async fn errors_as_json(response: Response) -> Response {
    let status = response.status();
    if status.is_success()
        || status.is_informational()
        || response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == "application/json")
    {
        return response;
    }
    let text = axum::body::to_bytes(response.into_body(), 1 << 16).await.unwrap_or_default();
    let error = match status {
        StatusCode::METHOD_NOT_ALLOWED => {
            ErrorKind::NotFound.because("this route takes another method")
        }

        _ => ErrorKind::Invalid.because(String::from_utf8_lossy(&text)),
    };
    (status, Json(error)).into_response()
}
