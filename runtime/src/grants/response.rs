//! A server's response, without the secrets that the host added to the request.

use std::sync::Arc;

use async_compression::tokio::bufread::{GzipDecoder, ZlibDecoder};
use bytes::Bytes;
use futures::{Stream, TryStreamExt as _};
use http::{HeaderMap, HeaderValue, Method, header};
use http_body_util::BodyExt as _;
use tokio_util::io::{ReaderStream, StreamReader};

use super::AllowedRequest;
use super::scrubber::Scrubber;
use crate::config::NetworkGrant;
use crate::model::limits;

/// Why a response is not passed on.
#[derive(Debug, thiserror::Error)]
pub(crate) enum BadResponse {
    #[error("the response's headers are too large")]
    LargeHeaders,
    #[error("the response is compressed, so a secret in it could not be found")]
    Compressed,
    #[error("the response has a malformed header")]
    Malformed,
}

/// Undoes gzip and deflate, which some servers use unasked. A tool that asked for a coding gets it as it came,
/// unless a secret must be found in it.
pub(crate) fn decompressed(
    response: reqwest::Response,
    request: &AllowedRequest,
    was_asked_for: bool,
) -> reqwest::Response {
    let mut codings = response.headers().get_all(header::CONTENT_ENCODING).iter();
    let coding =
        codings.next().filter(|_| codings.next().is_none()).map(|coding| coding.as_bytes().to_ascii_lowercase());
    let is_gzip = match coding.as_deref() {
        Some(b"gzip" | b"x-gzip") => true,
        Some(b"deflate") => false,
        _ => return response,
    };
    let has_whole_body = request.method != Method::HEAD && ![101, 204, 206, 304].contains(&response.status().as_u16());
    if !has_whole_body
        || response.content_length() == Some(0)
        || (was_asked_for && request.grant.secrets.longest() == 0)
    {
        return response;
    }
    let (mut head, body) = http::Response::<reqwest::Body>::from(response).into_parts();
    head.headers.remove(header::CONTENT_ENCODING);
    head.headers.remove(header::CONTENT_LENGTH);
    let compressed = StreamReader::new(body.into_data_stream().map_err(std::io::Error::other));
    let body = if is_gzip {
        let mut decoder = GzipDecoder::new(compressed);
        decoder.multiple_members(true);
        reqwest::Body::wrap_stream(ReaderStream::new(decoder))
    } else {
        reqwest::Body::wrap_stream(ReaderStream::new(ZlibDecoder::new(compressed)))
    };
    http::Response::from_parts(head, body).into()
}

pub(crate) fn screen_headers(headers: &mut HeaderMap, grant: &NetworkGrant) -> Result<(), BadResponse> {
    if headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum::<usize>() > limits::HEADER_BYTES {
        return Err(BadResponse::LargeHeaders);
    }
    if grant.secrets.longest() == 0 {
        return Ok(());
    }
    if headers.get_all(header::CONTENT_ENCODING).iter().any(|coding| coding != "identity") {
        return Err(BadResponse::Compressed);
    }
    for value in headers.values_mut() {
        let mut bytes = value.as_bytes().to_vec();
        grant.secrets.blank(&mut bytes);
        *value = HeaderValue::from_bytes(&bytes).map_err(|_| BadResponse::Malformed)?;
    }
    Ok(())
}

/// The body as it arrives, at its own length.
pub(crate) fn screened_body(
    response: reqwest::Response,
    grant: Arc<NetworkGrant>,
) -> impl Stream<Item = reqwest::Result<Bytes>> {
    let chunks = futures::stream::try_unfold(Some((response, grant, Scrubber::default())), async |state| {
        let Some((mut response, grant, mut scrubber)) = state else { return Ok(None) };
        Ok(Some(match response.chunk().await? {
            Some(chunk) => (scrubber.pass(chunk, &grant.secrets), Some((response, grant, scrubber))),
            None => (scrubber.finish(&grant.secrets), None),
        }))
    });
    chunks.try_filter(|chunk| std::future::ready(!chunk.is_empty()))
}
