//! The capability's key-value store, apart for each tenant.
//!
//! A call sees its own writes. They land together if it succeeds, and not at all if it fails; if
//! another call changed what it read, it ends in `conflict` and writes nothing.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::__private::bindings::wasi::keyvalue::store::{self, Error};
use crate::{Failure, Result};

/// A named set of keys, whose values are JSON unless they are read and written as bytes.
pub struct Bucket(store::Bucket);

fn failure(error: Error) -> Failure {
    match error {
        Error::AccessDenied => Failure::new("denied", "this tool was not granted that use of a key-value store"),
        Error::NoSuchStore => Failure::new("error", "the bucket's name is too long"),
        Error::Other(why) => Failure::new("error", why),
    }
}

/// Opens a bucket. Any name will do.
pub fn open(name: &str) -> Result<Bucket> {
    store::open(name).map(Bucket).map_err(failure)
}

impl Bucket {
    /// The value of a key, if it has one.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        Ok(self.get_bytes(key)?.map(|bytes| serde_json::from_slice(&bytes)).transpose()?)
    }

    /// Sets a key.
    pub fn set(&self, key: &str, value: &impl Serialize) -> Result<()> {
        self.set_bytes(key, &serde_json::to_vec(value)?)
    }

    /// The bytes of a key, if it has any.
    pub fn get_bytes(&self, key: &str) -> Result<Option<Vec<u8>>> {
        self.0.get(key).map_err(failure)
    }

    /// Sets a key to bytes.
    pub fn set_bytes(&self, key: &str, value: &[u8]) -> Result<()> {
        self.0.set(key, value).map_err(failure)
    }

    /// Deletes a key, if it exists.
    pub fn delete(&self, key: &str) -> Result<()> {
        self.0.delete(key).map_err(failure)
    }

    /// Every key, in order.
    pub fn keys(&self) -> Result<Vec<String>> {
        let (mut keys, mut cursor) = (Vec::new(), None);
        loop {
            let page = self.0.list_keys(cursor).map_err(failure)?;
            keys.extend(page.keys);
            cursor = page.cursor;
            if cursor.is_none() {
                return Ok(keys);
            }
        }
    }
}
