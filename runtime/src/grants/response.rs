//! A server's response, without the secrets that the host added to the request.

use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, TryStreamExt as _};
use http::{HeaderMap, HeaderValue, header};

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
