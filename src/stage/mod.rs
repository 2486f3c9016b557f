//! Perturb and learn as state machines: messages in, outputs and a position out. No I/O, no clock.

mod join;
mod topic;
mod trainer;

pub use join::LabelSettings;
pub use topic::{Partition, Topic};
pub use trainer::{LabelOutcome, Step, Trainer};
