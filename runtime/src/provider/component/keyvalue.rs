//! The key-value grant: wasi:keyvalue over the call's transaction.

use std::str::FromStr;

use wasmtime::Result;
use wasmtime::component::Resource;

use super::bindings::wasi::keyvalue::store::{Error, KeyResponse};
use super::bindings::wasi::keyvalue::{atomics, batch, store};
use super::guest::Guest;
use crate::model::{limits, text};
use crate::store::keyvalue::{KeyError, KeyTransaction};

/// An open bucket's name.
#[expect(unreachable_pub, reason = "the generated bindings re-export it")]
pub struct Bucket(String);

/// An error that the guest may handle, inside one that ends the call.
type GuestResult<T> = Result<Result<T, Error>>;

impl From<KeyError> for Error {
    fn from(error: KeyError) -> Self {
        Self::Other(error.to_string())
    }
}

impl Guest {
    pub(super) fn bucket(&self, handle: &Resource<Bucket>) -> Result<String> {
        Ok(self.table.get(handle)?.0.clone())
    }

    /// The keys, if this call may use them so.
    pub(super) fn permitted(&mut self, bucket: &str, write: bool) -> Result<&mut KeyTransaction, Error> {
        let is_allowed = self.grants.may_use_keys(bucket, write);
        self.keys.as_mut().filter(|_| is_allowed).ok_or(Error::AccessDenied)
    }

    pub(super) async fn read_key(&mut self, bucket: &str, key: &str) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.permitted(bucket, false)?.get(bucket, key).await?)
    }

    /// The value is decimal text.
    pub(super) async fn add_to_key<N: FromStr + Default + ToString>(
        &mut self,
        bucket: &str,
        key: &str,
        add: impl FnOnce(N) -> Option<N>,
    ) -> Result<N, Error> {
        let keys = self.permitted(bucket, true)?;
        let before =
            keys.get(bucket, key).await?.map_or(Some(N::default()), |text| str::from_utf8(&text).ok()?.parse().ok());
        let after = before
            .and_then(add)
            .ok_or_else(|| Error::Other("the value is not a decimal number that can grow by this much".into()))?;
        keys.set(bucket, key, Some(after.to_string().into_bytes()))?;
        Ok(after)
    }

    fn write_keys(
        &mut self,
        handle: &Resource<Bucket>,
        pairs: impl IntoIterator<Item = (String, Option<Vec<u8>>)>,
    ) -> GuestResult<()> {
        let bucket = self.bucket(handle)?;
        let write = |keys: &mut KeyTransaction| {
            pairs.into_iter().try_for_each(|(key, value)| Ok(keys.set(&bucket, &key, value)?))
        };
        Ok(self.permitted(&bucket, true).and_then(write))
    }
}

impl store::Host for Guest {
    async fn open(&mut self, name: String) -> GuestResult<Resource<Bucket>> {
        if name.len() > limits::KEY_BYTES {
            return Ok(Err(Error::NoSuchStore));
        }
        if !self.grants.may_open_bucket(&name) {
            return Ok(Err(Error::AccessDenied));
        }
        Ok(Ok(self.table.push(Bucket(name))?))
    }
}

impl store::HostBucket for Guest {
    async fn get(&mut self, handle: Resource<Bucket>, key: String) -> GuestResult<Option<Vec<u8>>> {
        Ok(self.read_key(&self.bucket(&handle)?, &key).await)
    }

    async fn set(&mut self, handle: Resource<Bucket>, key: String, value: Vec<u8>) -> GuestResult<()> {
        self.write_keys(&handle, [(key, Some(value))])
    }

    async fn delete(&mut self, handle: Resource<Bucket>, key: String) -> GuestResult<()> {
        self.write_keys(&handle, [(key, None)])
    }

    async fn exists(&mut self, handle: Resource<Bucket>, key: String) -> GuestResult<bool> {
        Ok(self.read_key(&self.bucket(&handle)?, &key).await.map(|value| value.is_some()))
    }

    async fn list_keys(&mut self, handle: Resource<Bucket>, cursor: Option<u64>) -> GuestResult<KeyResponse> {
        let bucket = self.bucket(&handle)?;
        Ok(async {
            let (keys, cursor) = self.permitted(&bucket, false)?.list(&bucket, cursor).await?;
            Ok(KeyResponse { keys, cursor })
        }
        .await)
    }

    async fn drop(&mut self, handle: Resource<Bucket>) -> Result<()> {
        self.table.delete(handle)?;
        Ok(())
    }
}

impl atomics::Host for Guest {
    async fn increment(&mut self, handle: Resource<Bucket>, key: String, delta: u64) -> GuestResult<u64> {
        Ok(self.add_to_key(&self.bucket(&handle)?, &key, |before: u64| before.checked_add(delta)).await)
    }
}

impl batch::Host for Guest {
    async fn get_many(
        &mut self,
        handle: Resource<Bucket>,
        keys: Vec<String>,
    ) -> GuestResult<Vec<Option<(String, Vec<u8>)>>> {
        let bucket = self.bucket(&handle)?;
        let mut found = Vec::new();
        let mut bytes = 0;
        for key in keys {
            let value = match self.read_key(&bucket, &key).await {
                Ok(value) => value,
                Err(error) => return Ok(Err(error)),
            };
            bytes += value.as_ref().map_or(0, Vec::len);
            if bytes > limits::CALL_VALUE_BYTES || found.len() == limits::CALL_KEYS {
                let most = text::size(limits::CALL_VALUE_BYTES as u64);
                return Ok(Err(Error::Other(format!("one batch may read {most} in {} keys", limits::CALL_KEYS))));
            }
            found.push(value.map(|value| (key, value)));
        }
        Ok(Ok(found))
    }

    async fn set_many(&mut self, handle: Resource<Bucket>, pairs: Vec<(String, Vec<u8>)>) -> GuestResult<()> {
        self.write_keys(&handle, pairs.into_iter().map(|(key, value)| (key, Some(value))))
    }

    async fn delete_many(&mut self, handle: Resource<Bucket>, keys: Vec<String>) -> GuestResult<()> {
        self.write_keys(&handle, keys.into_iter().map(|key| (key, None)))
    }
}
