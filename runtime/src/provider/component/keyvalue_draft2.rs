//! wasi:keyvalue at its second draft, which Spin's components import, over the same keys as the first.

use wasmtime::Result;
use wasmtime::component::{HasSelf, Linker, Resource};

use self::wasi::keyvalue::atomics::{self, CasError};
use self::wasi::keyvalue::batch;
use self::wasi::keyvalue::store::{self, Error, KeyResponse};
use super::bindings::wasi::keyvalue as first;
use super::guest::Guest;
use super::keyvalue::Bucket;
use crate::model::id;

wasmtime::component::bindgen!({
    path: "src/provider/component/keyvalue_draft2.wit",
    imports: { default: async | trappable },
    with: { "wasi:keyvalue/store.bucket": super::keyvalue::Bucket, "wasi:keyvalue/atomics.cas": crate::provider::component::keyvalue_draft2::Swap },
});

/// A compare-and-swap that has begun.
#[expect(unreachable_pub, reason = "the generated bindings re-export it")]
pub struct Swap {
    bucket: String,
    key: String,
    /// The digest of the value as it was last read.
    seen: Option<String>,
}

type GuestResult<T> = Result<Result<T, Error>>;

pub(super) fn link(linker: &mut Linker<Guest>) -> Result<()> {
    Imports::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)
}

impl From<first::store::Error> for Error {
    fn from(error: first::store::Error) -> Self {
        match error {
            first::store::Error::NoSuchStore => Self::NoSuchStore,
            first::store::Error::AccessDenied => Self::AccessDenied,
            first::store::Error::Other(why) => Self::Other(why),
        }
    }
}

/// The functions that are the same in both drafts.
macro_rules! as_in_first {
    ($interface:path: $($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        async fn $name(&mut self, $($argument: $type),*) -> GuestResult<$result> {
            Ok(<Self as $interface>::$name(self, $($argument),*).await?.map_err(Into::into))
        }
    )*};
}

impl store::Host for Guest {
    as_in_first! { first::store::Host: open(name: String) -> Resource<Bucket>; }
}

impl store::HostBucket for Guest {
    as_in_first! { first::store::HostBucket:
        get(bucket: Resource<Bucket>, key: String) -> Option<Vec<u8>>;
        set(bucket: Resource<Bucket>, key: String, value: Vec<u8>) -> ();
        delete(bucket: Resource<Bucket>, key: String) -> ();
        exists(bucket: Resource<Bucket>, key: String) -> bool;
    }

    async fn list_keys(&mut self, bucket: Resource<Bucket>, cursor: Option<String>) -> GuestResult<KeyResponse> {
        let cursor = cursor.map(|cursor| cursor.parse().unwrap_or(u64::MAX));
        let page = first::store::HostBucket::list_keys(self, bucket, cursor).await?.map_err(Into::into);
        Ok(page.map(|page| KeyResponse { keys: page.keys, cursor: page.cursor.map(|cursor| cursor.to_string()) }))
    }

    async fn drop(&mut self, bucket: Resource<Bucket>) -> Result<()> {
        first::store::HostBucket::drop(self, bucket).await
    }
}

impl batch::Host for Guest {
    as_in_first! { first::batch::Host:
        set_many(bucket: Resource<Bucket>, pairs: Vec<(String, Vec<u8>)>) -> ();
        delete_many(bucket: Resource<Bucket>, keys: Vec<String>) -> ();
    }

    async fn get_many(
        &mut self,
        bucket: Resource<Bucket>,
        keys: Vec<String>,
    ) -> GuestResult<Vec<(String, Option<Vec<u8>>)>> {
        let found = first::batch::Host::get_many(self, bucket, keys.clone()).await?.map_err(Into::into);
        Ok(found
            .map(|found| keys.into_iter().zip(found).map(|(key, pair)| (key, pair.map(|(_, value)| value))).collect()))
    }
}

impl Guest {
    /// Reads its key, and says whether that is as it last saw it.
    async fn look_again(&mut self, handle: &Resource<Swap>) -> GuestResult<(Option<Vec<u8>>, bool)> {
        let Swap { bucket, key, .. } = self.table.get(handle)?;
        let value = match self.read_key(&bucket.clone(), &key.clone()).await {
            Ok(value) => value,
            Err(error) => return Ok(Err(error.into())),
        };
        let now = value.as_ref().map(id::sha256);
        let before = std::mem::replace(&mut self.table.get_mut(handle)?.seen, now.clone());
        Ok(Ok((value, before == now)))
    }
}

impl atomics::HostCas for Guest {
    async fn new(&mut self, bucket: Resource<Bucket>, key: String) -> GuestResult<Resource<Swap>> {
        let bucket = self.bucket(&bucket)?;
        Ok(match self.read_key(&bucket, &key).await {
            Ok(value) => Ok(self.table.push(Swap { bucket, key, seen: value.map(id::sha256) })?),
            Err(error) => Err(error.into()),
        })
    }

    async fn current(&mut self, handle: Resource<Swap>) -> GuestResult<Option<Vec<u8>>> {
        Ok(self.look_again(&handle).await?.map(|(value, _)| value))
    }

    async fn drop(&mut self, handle: Resource<Swap>) -> Result<()> {
        Ok(self.table.delete(handle).map(drop)?)
    }
}

impl atomics::Host for Guest {
    async fn increment(&mut self, bucket: Resource<Bucket>, key: String, delta: i64) -> GuestResult<i64> {
        Ok(self
            .add_to_key(&self.bucket(&bucket)?, &key, |before: i64| before.checked_add(delta))
            .await
            .map_err(Into::into))
    }

    /// A change by another call after this ends the whole call in `conflict`, as for any key that it has read.
    async fn swap(&mut self, handle: Resource<Swap>, value: Vec<u8>) -> Result<Result<(), CasError>> {
        let looked = self.look_again(&handle).await?;
        if let Ok((_, false)) = looked {
            return Ok(Err(CasError::CasFailed(handle)));
        }
        let Swap { bucket, key, .. } = self.table.delete(handle)?;
        let mut set =
            || Ok::<_, first::store::Error>(self.permitted(&bucket, true)?.set(&bucket, &key, Some(value.clone()))?);
        Ok(looked.and_then(|_| Ok(set()?)).map_err(CasError::StoreError))
    }
}
