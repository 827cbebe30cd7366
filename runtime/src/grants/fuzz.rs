//! What must hold for a response, however it is cut into pieces.

use bytes::Bytes;

use super::scrubber::Scrubber;
use crate::model::Secrets;
use crate::model::fuzz::{Target, on_text};

pub(crate) const TARGETS: &[Target] = &[("scrubber", |bytes| on_text(bytes, scrubber))];

/// The input is two secrets and a response, each on a line. `|` ends a piece.
fn scrubber(text: &str) {
    let [one, other, response] = text.splitn(3, '\n').collect::<Vec<_>>()[..] else { return };
    let mut secrets = Secrets::default();
    secrets.add(one);
    secrets.add(other);
    let mut scrubber = Scrubber::default();
    let mut passed = Vec::new();
    for piece in response.split('|') {
        passed.extend(scrubber.pass(Bytes::copy_from_slice(piece.as_bytes()), &secrets));
    }
    passed.extend(scrubber.finish(&secrets));
    let mut whole = response.replace('|', "").into_bytes();
    secrets.blank(&mut whole);
    assert_eq!(passed, whole);
}
