//! The learners, behind one [`Model`].
//!
//! A model is a function of the records that it has learnt, in their order, and of nothing else:
//! there is no clock, no random number and no hash-map order here, and `exp` and `ln` come from
//! `libm`, as the system's differ between machines.

mod answer;
mod hoeffding;
mod learner;
mod model;
mod paper;
mod predictor;
mod region;
mod scarp;
mod settings;
mod stored;
mod tally;
mod vocabulary;

pub use learner::Size;
pub use model::Model;
pub use predictor::{Answer, SnapshotPredictor};
pub use settings::{LearnerKind, LearnerSettings};
pub use stored::RestoreError;

#[cfg(test)]
mod tests;
