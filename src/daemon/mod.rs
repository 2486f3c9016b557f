//! Threads, signals, start and stop; and the demo.

mod demo;
mod process;
mod session;
mod systemd;

pub use demo::demo;
pub use process::{Broker, Daemon};
