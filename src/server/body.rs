//! Reads a request's JSON within limits on its size, its time and the memory of all requests.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use futures_util::StreamExt;
use serde_json::{Map, Value};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::error::{ApiError, Result};

const MOST_MIB: usize = 32;
const MOST_MIB_TOGETHER: usize = 128;
/// Each takes some seventy bytes once parsed. No window holds that many tokens of punctuation.
const MOST_VALUES: usize = 1_000_000;
const UPLOAD_TIME: Duration = Duration::from_secs(60);

/// The bytes that the requests in progress may still bring.
pub struct Budget(Arc<Semaphore>);

/// A request's part of the [`Budget`], which comes back when this is dropped.
pub struct Share(Option<OwnedSemaphorePermit>);

impl Budget {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(MOST_MIB_TOGETHER << 20)))
    }

    pub async fn read(&self, body: Body) -> Result<(Map<String, Value>, Share)> {
        let received = tokio::time::timeout(UPLOAD_TIME, self.receive(body)).await;
        let (bytes, share) = received.map_err(|_| {
            let message = format!("the body took over {UPLOAD_TIME:?} to arrive; send it again");
            ApiError::new(StatusCode::REQUEST_TIMEOUT, "request_timeout", message)
        })??;
        if bytes.iter().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count() > MOST_VALUES {
            return Err(too_large(&format!("{MOST_VALUES} commas and brackets")));
        }
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        Ok((serde_json::from_slice(json).map_err(unreadable)?, share))
    }

    /// Only the bytes that have come count, so a client that promises many holds nobody up.
    async fn receive(&self, body: Body) -> Result<(Vec<u8>, Share)> {
        let too_long = || too_large(&format!("{MOST_MIB} MiB"));
        if body.size_hint().lower() > (MOST_MIB << 20) as u64 {
            return Err(too_long());
        }
        let (mut bytes, mut share) = (Vec::new(), Share(None));
        let mut chunks = body.into_data_stream();
        while let Some(chunk) = chunks.next().await.transpose().map_err(unreadable)? {
            if bytes.len() + chunk.len() > MOST_MIB << 20 {
                return Err(too_long());
            }
            let more = self.0.clone().try_acquire_many_owned(chunk.len() as u32).map_err(|_| {
                let message = format!(
                    "the requests in progress hold {MOST_MIB_TOGETHER} MiB; try again later"
                );
                ApiError::new(StatusCode::TOO_MANY_REQUESTS, "queue_full", message)
            })?;
            match &mut share.0 {
                Some(held) => held.merge(more),
                None => share.0 = Some(more),
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok((bytes, share))
    }
}

fn too_large(limit: &str) -> ApiError {
    let message = format!("the body has over {limit}; send fewer or smaller messages and images");
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message)
}

fn unreadable(error: impl std::fmt::Display) -> ApiError {
    let message = format!("the body is not a JSON object ({error}); correct it");
    ApiError::new(StatusCode::BAD_REQUEST, "invalid_json", message)
}
