//! Threads, signals, start and stop; and the demo.

mod process;
mod session;
mod systemd;

pub use process::{Broker, Daemon};
