#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| toolcell_fuzz::url_rule(text));
