//! What scarpd does with files: reading and writing them, running the daemon's stages over one to
//! evaluate or audit it, and the reports.

#![forbid(unsafe_code)]

pub mod assessment;
pub mod audit;
pub mod dataset;
mod evaluation;
mod evaluator;
pub mod guard;
mod outcome;
mod recommendation;
pub mod report;
pub mod review;
mod scoreboard;
mod spread;
pub mod statement;
pub mod tables;
mod timeline;
mod trial;
pub mod wording;

pub use evaluation::{Comparison, Evaluation};
pub use evaluator::Answered;
pub use outcome::{Confusion, Outcome, Threshold};
pub use recommendation::{Quality, usual_synthesize};
pub use spread::{Repeatable, Spread};
pub use trial::{MAX_LABEL_DELAY, Trial, TrialSettings};

#[cfg(test)]
mod tests;
