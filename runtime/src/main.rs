//! The `toolcell` command.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A freed buffer of this size goes back to the system at once. Otherwise lasting values are put in its
/// pages, which then stay resident. Smaller ones are kept, so that calls of a megabyte need no page faults.
const RETURNED_KIB: std::ffi::c_long = 4 << 10;

fn main() -> std::process::ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_arena_purge_immediate_size, RETURNED_KIB);
    toolcell::run_cli()
}
