//! The `synthesize` method. Each window is measured with noise to correct a small model of the
//! sensitive fields, and each record gets values drawn from what earlier windows taught.
//! `docs/synthesize.md` has the proof.

mod bins;
mod budget;
mod calibrate;
mod candidates;
mod cells;
mod columns;
mod correction;
mod denoise;
mod distribution;
mod features;
mod file;
pub mod format1;
mod histogram;
mod keys;
mod learning;
mod linear;
mod magnitudes;
mod marginal;
mod measure;
mod model;
mod persons;
mod probes;
mod propensity;
mod rebin;
mod regression;
mod schedule;
mod score;
mod search;
mod slots;
mod synthesis;
mod synthesizer;
mod tilt;
mod trend;
mod window;

pub use budget::{Budget, DEFAULT_DELTA};
pub(super) use file::FileSynthesis;
pub use keys::DrawKey;
pub use persons::PersonKey;
pub use synthesis::{SpentWindow, Synthesis, SynthesisProgress};

#[cfg(test)]
mod tests;
