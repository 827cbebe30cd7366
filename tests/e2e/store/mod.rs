//! The embedded store, through crashes, damage and upgrades.

mod crashes;
#[cfg(target_os = "linux")]
mod damage;
#[cfg(target_os = "linux")]
mod power_loss;
mod processes;
mod released;
