//! Evaluate, audit and their reports: the daemon's stages over a file.

pub mod audit;
mod evaluation;
mod outcome;
mod pupil;
pub mod report;
mod timeline;
mod trial;
pub mod wording;

pub use evaluation::{Comparison, Evaluation};
pub use outcome::{Confusion, Outcome};
pub use trial::{MOST_LABEL_DELAY, Trial, TrialSettings};

#[cfg(test)]
mod tests;
