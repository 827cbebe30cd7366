//! A component that imports keys and settings as one built for Spin does.

use crate::wasi::keyvalue::atomics::{self, Cas, CasError};
use crate::wasi::keyvalue::{batch, store};

wit_bindgen::generate!({ world: "spin", generate_all });

struct Spin;

fn use_keys() -> Result<String, store::Error> {
    let bucket = store::open("default")?;
    let count = atomics::increment(&bucket, "n", -2)?;
    let swap = Cas::new(&bucket, "k")?;
    bucket.set("k", b"meanwhile")?;
    let Err(CasError::CasFailed(again)) = atomics::swap(swap, b"lost") else { return Ok("a stale swap passed".into()) };
    let swapped = atomics::swap(again, b"1").is_ok();
    let values = batch::get_many(&bucket, &["k".into(), "none".into()])?;
    Ok(format!("{count} {swapped} {values:?} {:?}", bucket.list_keys(None)?.keys))
}

impl Guest for Spin {
    fn keys() -> Result<String, String> {
        use_keys().map_err(|error| format!("{error:?}"))
    }

    fn setting(key: String) -> Option<String> {
        wasi::config::store::get(&key).ok()?
    }
}

export!(Spin);
