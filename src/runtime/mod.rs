//! The transaction loop, checkpoints and restore, over a [`Log`].

mod checkpoint;
mod event;
mod fault;
mod learn_task;
mod log;
mod marks;
mod perturb_task;
mod progress;
mod pulse;
mod recipe;
mod reset;
mod resume;
mod role;
mod task;
mod worker;

pub use crate::stage::{Partition, Topic};
pub use event::{Event, Report, State};
pub use fault::{Fault, Stop};
pub use learn_task::{Learning, stored_trainer};
pub use log::{Bounds, Commit, Log, Lookup, Polled, TopicInfo};
pub use perturb_task::Perturbing;
pub use pulse::Pulse;
pub use reset::{Reset, reset_model, reset_offsets, reset_settings};
pub use role::{Role, Start};
pub use task::Duty;
pub use worker::Worker;

#[cfg(test)]
mod simulation;
