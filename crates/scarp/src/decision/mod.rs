//! A decision: a model's answer under a [`Policy`], with the model that gave it.
//!
//! The daemon, its command line and the Python package all write decisions with these types.

mod members;
mod policy;
mod writer;

pub use members::{Decision, NamedModel, NoModel, Shadow, Why};
pub use policy::{PinnedPolicy, Policy, StoredModel};
