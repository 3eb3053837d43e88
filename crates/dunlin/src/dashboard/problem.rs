//! Why a request failed, as plain text for the page to show.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use dunlin_api::{ApiError, ClientError, ErrorKind};

use crate::client::session::into_error;
use crate::exit::in_words;

pub(super) struct Problem(anyhow::Error);

impl Problem {
    pub(super) fn not_found(message: &str) -> Self {
        ErrorKind::NotFound.because(message).into()
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        Self(error)
    }
}

impl From<ApiError> for Problem {
    fn from(error: ApiError) -> Self {
        Self(error.into())
    }
}

impl From<ClientError> for Problem {
    fn from(error: ClientError) -> Self {
        Self(into_error(error))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = match self.0.downcast_ref::<ApiError>().map(|error| error.kind) {
            Some(ErrorKind::Invalid) => StatusCode::BAD_REQUEST,
            Some(ErrorKind::Unauthorized | ErrorKind::Forbidden) => StatusCode::FORBIDDEN,
            Some(ErrorKind::NotFound) => StatusCode::NOT_FOUND,
            Some(ErrorKind::Refused) => StatusCode::CONFLICT,
            _ => StatusCode::BAD_GATEWAY,
        };
        (status, in_words(&self.0)).into_response()
    }
}
