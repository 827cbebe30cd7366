//! Keeping the secrets that the host added to a request out of its response.

use bytes::{Bytes, BytesMut};

use crate::model::Secrets;

/// Blanks secrets in a stream. It holds back as much as could be the start of one, as it came:
/// blanking a short secret there would hide the start of a longer one.
#[derive(Default)]
pub(super) struct Scrubber {
    held: BytesMut,
    /// How much of the start of `held` belongs to a secret that began before it.
    covered: usize,
}

impl Scrubber {
    pub(super) fn pass(&mut self, chunk: Bytes, secrets: &Secrets) -> Bytes {
        if secrets.longest() == 0 {
            return chunk;
        }
        self.held.extend_from_slice(&chunk);
        // No header holds a line break, so a stream of events or lines is never held up.
        let whole_lines = memchr::memrchr(b'\n', &self.held).map_or(0, |at| at + 1);
        self.release(self.held.len().saturating_sub(secrets.longest() - 1).max(whole_lines), secrets)
    }

    pub(super) fn finish(&mut self, secrets: &Secrets) -> Bytes {
        self.release(self.held.len(), secrets)
    }

    fn release(&mut self, length: usize, secrets: &Secrets) -> Bytes {
        let found = secrets.find(&self.held).into_iter().filter(|secret| secret.start < length);
        let mut released = self.held.split_to(length);
        for secret in std::iter::once(0..std::mem::take(&mut self.covered)).chain(found) {
            released[secret.start..secret.end.min(length)].fill(b'*');
            self.covered = self.covered.max(secret.end.saturating_sub(length));
        }
        released.freeze()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_blanked_however_the_stream_is_cut() {
        let mut secrets = Secrets::default();
        ["hunter2", "acme", "acme.9f8e7d"].into_iter().for_each(|secret| secrets.add(secret));
        for size in 1..30 {
            let mut scrubber = Scrubber::default();
            let mut passed = Vec::new();
            for chunk in b"a hunter2 acme.9f8e7d acme.9 hunt hunter2".chunks(size) {
                passed.extend(scrubber.pass(Bytes::from_static(chunk), &secrets));
            }
            passed.extend(scrubber.finish(&secrets));
            assert_eq!(passed, b"a ******* *********** ****.9 hunt *******");
        }
    }
}
