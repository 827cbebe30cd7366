//! A server's response, bounded, and without the secrets that the host added to the request.

use std::sync::Arc;

use futures::StreamExt as _;
use http::Response;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use wasmtime_wasi_http::{Error, WasiBody};

use crate::config::NetworkGrant;
use crate::grants::{self, BadResponse};
use crate::model::{Hold, limits};

/// `socket` is kept for as long as the body is.
pub(super) fn for_guest(
    mut response: reqwest::Response,
    grant: Arc<NetworkGrant>,
    socket: Hold,
) -> Result<Response<WasiBody>, Error> {
    let mut headers = std::mem::take(response.headers_mut());
    grants::screen_headers(&mut headers, &grant).map_err(|why| match why {
        BadResponse::LargeHeaders => Error::HttpResponseHeaderSectionSize(None),
        BadResponse::Compressed => Error::HttpResponseContentCoding(None),
        BadResponse::Malformed => Error::HttpProtocolError,
    })?;
    let status = response.status();
    let mut read = 0;
    let frames = grants::screened_body(response, grant).map(move |chunk| {
        let _held = &socket;
        let chunk = chunk.map_err(|_| Error::HttpResponseIncomplete)?;
        read += chunk.len();
        if read > limits::RESPONSE_BODY_BYTES {
            return Err(Error::HttpResponseBodySize(Some(limits::RESPONSE_BODY_BYTES as u64)));
        }
        Ok(Frame::data(chunk))
    });
    let mut passed = Response::new(StreamBody::new(frames).boxed_unsync());
    *passed.status_mut() = status;
    *passed.headers_mut() = headers;
    Ok(passed)
}
