//! The transaction loop, checkpoints and restore, over a log.

mod role;

pub use crate::stage::{Partition, Topic};
pub use role::{Role, Start};
