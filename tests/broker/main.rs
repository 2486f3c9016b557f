//! Tests on a real Kafka, with real processes. `make test` starts the broker and runs them.

mod accidents;
mod claim;
mod cluster;
mod decide;
mod end_to_end;
mod failover;
mod idle;
mod late_labels;
mod leaks;
mod policy;
mod predict;
mod registry;
mod resize;
mod rig;
mod schemas;
mod security;
mod soak;
mod stops;
mod survives;
mod synthesize;
mod upgrade;
mod waiting;
