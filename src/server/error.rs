//! Errors in OpenAI's shape.

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::app::GuestError;

/// A message may quote the request, which can be very long.
const MOST_MESSAGE_BYTES: usize = 1000;

pub type Result<T, E = ApiError> = std::result::Result<T, E>;

#[derive(Debug)]
pub struct ApiError {
    status: StatusCode,
    code: &'static str,
    message: String,
    /// The field of the request that is at fault.
    param: Option<String>,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &'static str, message: impl ToString) -> Self {
        let mut message = message.to_string();
        message.truncate(message.floor_char_boundary(MOST_MESSAGE_BYTES));
        Self { status, code, message, param: None }
    }

    pub fn invalid(param: &str, why: impl ToString) -> Self {
        Self::in_field(param, "invalid_value", &why.to_string())
    }

    pub fn unsupported(param: &str, next_step: &str) -> Self {
        let why = format!("nkeep does not support this; {next_step}");
        Self::in_field(param, "unsupported_parameter", &why)
    }

    fn in_field(param: &str, code: &'static str, why: &str) -> Self {
        let param = &param[..param.floor_char_boundary(MOST_MESSAGE_BYTES / 4)];
        let error = Self::new(StatusCode::BAD_REQUEST, code, format!("{param}: {why}"));
        Self { param: Some(param.into()), ..error }
    }

    /// The engine's reason for not accepting a turn.
    pub fn refused(reason: String) -> Self {
        if !reason.contains("does not fit") {
            return Self::new(StatusCode::BAD_REQUEST, "invalid_prompt", reason);
        }
        // Clients look for this code or these words, and then shorten their history.
        let message = format!("over the maximum context length: {reason}");
        Self::new(StatusCode::BAD_REQUEST, "context_length_exceeded", message)
    }

    pub fn to_json(&self) -> Value {
        let kind = match self.status {
            StatusCode::UNAUTHORIZED => "authentication_error",
            StatusCode::FORBIDDEN => "permission_error",
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            status if status.is_server_error() => "server_error",
            _ => "invalid_request_error",
        };
        let Self { message, param, code, .. } = self;
        json!({"error": {"message": message, "type": kind, "param": param, "code": code}})
    }
}

impl From<GuestError> for ApiError {
    fn from(error: GuestError) -> Self {
        let (status, code) = match error {
            GuestError::NoModel => (StatusCode::SERVICE_UNAVAILABLE, "model_not_loaded"),
            GuestError::Full => (StatusCode::TOO_MANY_REQUESTS, "queue_full"),
            GuestError::CutOff => (StatusCode::SERVICE_UNAVAILABLE, "cut_off"),
        };
        Self::new(status, code, error)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        tracing::debug!(status = %self.status, self.code, "refused a request");
        let header = match self.status {
            StatusCode::UNAUTHORIZED => Some([(WWW_AUTHENTICATE, "Bearer")]),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some([(RETRY_AFTER, "2")])
            }
            _ => None,
        };
        (self.status, header, Json(self.to_json())).into_response()
    }
}
