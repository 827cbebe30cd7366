//! A component that knows nothing of Toolcell.

use crate::exports::example::plain::handles;
use crate::exports::example::plain::values::{self, Everything, Shape};

wit_bindgen::generate!({ world: "plain", generate_all });

struct Plain;

impl Guest for Plain {
    fn echo(text: String, times: u32) -> String {
        text.repeat(times as usize)
    }

    fn setting(key: String) -> Option<String> {
        wasi::config::store::get(&key).ok()?
    }

    fn save(path: String) -> Result<(), String> {
        std::fs::write(path, "saved").map_err(|error| error.to_string())
    }

    fn count(all: Vec<Sparse>) -> u32 {
        all.len() as u32
    }

    fn zeros(count: u32) -> Vec<u8> {
        vec![0; count as usize]
    }
}

impl values::Guest for Plain {
    fn echo(value: Everything) -> Everything {
        value
    }

    fn add(a: u64, b: Option<u64>) -> Result<u64, Shape> {
        a.checked_add(b.unwrap_or(1)).ok_or(Shape::Maybe(Some(a)))
    }
}

impl handles::Guest for Plain {
    type Counter = Self;
}

impl handles::GuestCounter for Plain {
    fn new() -> Self {
        Self
    }
}

export!(Plain);
