//! JSON bodies of the routes that people use.

use axum::body::Body;
use serde::de::DeserializeOwned;

use crate::model::{Code, Failure, json, limits, text};

/// A form's worth of JSON.
pub(super) async fn small<T: DeserializeOwned>(body: Body) -> Result<T, Failure> {
    up_to(body, 16 * limits::KIB).await
}

pub(super) async fn up_to<T: DeserializeOwned>(body: Body, bytes: usize) -> Result<T, Failure> {
    let read = tokio::time::timeout(limits::HTTP_READ_TIME, axum::body::to_bytes(body, bytes)).await;
    let read = read.ok().and_then(Result::ok).ok_or_else(|| {
        Failure::new(Code::TooLarge, format!("the request is larger than {}, or too slow.", text::size(bytes as u64)))
    })?;
    serde_json::from_value(json::parse_request(&read)?).map_err(|error| {
        Failure::new(Code::InvalidInput, format!("the request is malformed: {}.", text::brief(&error.to_string(), 200)))
    })
}
