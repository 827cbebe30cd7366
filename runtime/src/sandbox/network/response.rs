//! A server's response, bounded, and without the secrets that the host added to the request.

use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use http::{HeaderValue, Response, header};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use wasmtime_wasi_http::{Error, WasiBody};

use crate::config::NetworkGrant;
use crate::model::limits;
use crate::model::text::Secrets;

pub(super) fn for_guest(
    mut response: reqwest::Response,
    grant: Arc<NetworkGrant>,
) -> Result<Response<WasiBody>, Error> {
    let mut headers = std::mem::take(response.headers_mut());
    if headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum::<usize>() > limits::HEADER_BYTES {
        return Err(Error::HttpResponseHeaderSectionSize(None));
    }
    if grant.secrets.longest() > 0 {
        if headers.get_all(header::CONTENT_ENCODING).iter().any(|coding| coding != "identity") {
            return Err(Error::HttpResponseContentCoding(None));
        }
        for value in headers.values_mut() {
            let mut bytes = value.as_bytes().to_vec();
            grant.secrets.blank(&mut bytes);
            *value = HeaderValue::from_bytes(&bytes).map_err(|_| Error::HttpProtocolError)?;
        }
    }
    let status = response.status();
    let frames = futures::stream::try_unfold(Some((response, grant, Scrubber::default())), async |state| {
        let Some((mut response, grant, mut scrubber)) = state else { return Ok(None) };
        Ok::<_, Error>(Some(match response.chunk().await.map_err(|_| Error::HttpResponseIncomplete)? {
            Some(chunk) => (Frame::data(scrubber.pass(chunk, &grant.secrets)?), Some((response, grant, scrubber))),
            None => (Frame::data(scrubber.held.freeze()), None),
        }))
    });
    let frames = futures::TryStreamExt::try_filter(frames, |frame| {
        std::future::ready(frame.data_ref().is_some_and(|data| !data.is_empty()))
    });
    let mut passed = Response::new(StreamBody::new(frames).boxed_unsync());
    (*passed.status_mut(), *passed.headers_mut()) = (status, headers);
    Ok(passed)
}

/// Blanks secrets in a stream, holding back as much as could be the start of one.
#[derive(Default)]
struct Scrubber {
    held: BytesMut,
    total: usize,
}

impl Scrubber {
    fn pass(&mut self, chunk: Bytes, secrets: &Secrets) -> Result<Bytes, Error> {
        self.total += chunk.len();
        if self.total > limits::RESPONSE_BODY_BYTES {
            return Err(Error::HttpResponseBodySize(Some(limits::RESPONSE_BODY_BYTES as u64)));
        }
        if secrets.longest() == 0 {
            return Ok(chunk);
        }
        self.held.extend_from_slice(&chunk);
        secrets.blank(&mut self.held);
        Ok(self.held.split_to(self.held.len().saturating_sub(secrets.longest() - 1)).freeze())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_blanked_however_the_stream_is_cut() {
        let mut secrets = Secrets::default();
        secrets.add("hunter2");
        for size in 1..30 {
            let (mut scrubber, mut passed) = (Scrubber::default(), Vec::new());
            for chunk in b"a hunter2 b hunt hunter2".chunks(size) {
                passed.extend(scrubber.pass(Bytes::from_static(chunk), &secrets).unwrap());
            }
            passed.extend(scrubber.held);
            assert_eq!(passed, b"a ******* b hunt *******");
        }
    }
}
