//! The learners, behind one [`Model`].
//!
//! A model is a function of the records that it has learnt, in their order, and of nothing else:
//! there is no clock, no random number and no hash-map order here, and `exp` and `ln` come from
//! `libm`, as the system's differ between machines.

mod alternatives;
mod directions;
mod factors;
mod field_summary;
mod format1;
mod hoeffding;
mod kinds;
mod labels;
mod learner;
mod model;
mod paper;
mod parameters;
mod predictor;
mod profile;
mod published;
mod reference;
mod region;
mod rule_masks;
mod rule_set;
mod scarp;
mod scratch;
mod settings;
mod stored;
mod tally;
mod vocabulary;

pub use factors::{Explanation, Factor, stated};
pub use field_summary::FieldReport;
pub use learner::Size;
pub use model::{Model, Workspace};
pub use predictor::{Answer, PrincipalReason, SnapshotPredictor};
pub(crate) use published::fields_with_value;
pub use settings::{LearnerKind, LearnerSettings};
pub use stored::{RestoreError, Section, SectionReader, SectionWriter, decode};

#[cfg(test)]
mod tests;
