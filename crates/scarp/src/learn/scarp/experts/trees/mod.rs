//! The boosted trees, and the trial that decides whether they forget old records.
//!
//! A rise in the log loss may be a drift or bad luck, and forgetting after bad luck throws away
//! what tens of thousands of records have taught. So a rise only starts a trial: a copy of the trees
//! is fitted to the records since the rise, and replaces them if it predicts later records better.

mod bins;
mod forest;
mod grow;
mod leaf_index;
mod table;
mod tree;

use serde::{Deserialize, Serialize};

use self::forest::{Forest, MAX_LABELS, Visit};
use super::expert::{Example, Expert, Input};
use crate::learn::directions::Directions;
use crate::learn::labels::Relabelling;
use crate::learn::scarp::arithmetic::softmax;
use crate::learn::scarp::sample::Sample;
use crate::learn::scratch::Scratch;
use crate::learn::stored::{RestoreError, Section, SectionReader, SectionWriter};
use crate::learn::vocabulary::{Vocabulary, Width};
use crate::model::{LabelId, log_loss};

/// The section of the open trial. A checkpoint has it only while a trial is open.
const TRIAL: Section = Section { name: "trees on trial", version: 1 };
/// The challenger (a copy of the trees fitted only to recent records) replaces the trees once it
/// has saved this much log loss, which is a likelihood ratio of 20,000.
const WINNING_LEAD: f32 = 10.0;
/// The challenger starts with few records, so it may fall behind at first. Its lead is therefore
/// never counted as less than minus this.
const MAX_DEFICIT: f32 = 3.0;
/// The challenger loses once it is `LOSING_DEFICIT` behind in total log loss, or after
/// `TRIAL_RECORDS` records.
const LOSING_DEFICIT: f32 = 30.0;
const TRIAL_RECORDS: u64 = 8192;

#[derive(Default, Serialize, Deserialize)]
pub struct Trees {
    forest: Forest,
    #[serde(skip)]
    trial: Option<Trial>,
}

#[derive(Serialize, Deserialize)]
struct Trial {
    challenger: Forest,
    /// The log loss that the challenger has saved. `lead` is floored by `MAX_DEFICIT`, and `saved`
    /// is not.
    lead: f32,
    saved: f32,
    /// The time at which the trial ends at the latest.
    end: u64,
}

fn loss_of(scores: &[f32], label: LabelId) -> f32 {
    let probabilities = &mut [0.0; MAX_LABELS][..scores.len()];
    probabilities.copy_from_slice(scores);
    softmax(probabilities);
    log_loss(probabilities[label as usize].into()) as f32
}

impl Trees {
    pub fn fits(_: Width, labels: usize, _: usize) -> bool {
        labels <= MAX_LABELS
    }
}

impl Expert for Trees {
    fn widen(&mut self, width: Width, labels: usize) {
        self.forest.widen(width, labels);
        self.trial.iter_mut().for_each(|trial| trial.challenger.widen(width, labels));
    }

    fn relabel(&mut self, relabelling: &Relabelling) {
        self.forest.relabel(relabelling);
        self.trial.iter_mut().for_each(|trial| trial.challenger.relabel(relabelling));
    }

    fn steer(&mut self, directions: Option<&Directions>, sample: &Sample) {
        self.trial.iter_mut().for_each(|trial| trial.challenger.steer(directions, sample));
        self.forest.steer(directions, sample);
    }

    fn is_monotone(&self, directions: &Directions) -> bool {
        self.forest.is_monotone(directions)
    }

    fn steady_since(&self) -> Option<u64> {
        self.forest.steady_since().filter(|_| self.trial.is_none())
    }

    fn score(&self, input: &Input, scratch: &mut Scratch, scores: &mut [f32]) {
        self.forest.score(input.row, scratch.get(), scores);
    }

    fn explain(&self, input: &Input, scratch: &mut Scratch, contrast: &[f32], effects: &mut [f32]) {
        self.forest.explain(input.row, scratch.get::<Visit>(), contrast, effects);
    }

    fn learn(&mut self, input: &Input, example: &Example, scratch: &mut Scratch, scores: &[f32]) {
        let Example { label, time, sample, slowdown, .. } = *example;
        let loss = loss_of(scores, label);
        self.forest.keep_visit(scratch.get(), sample, time);
        if let Some(mut trial) = self.trial.take() {
            let its_scores = &mut [0.0; MAX_LABELS][..scores.len()];
            trial.challenger.score(input.row, scratch.get(), its_scores);
            let saved = loss - loss_of(its_scores, label);
            (trial.lead, trial.saved) =
                ((trial.lead + saved).max(-MAX_DEFICIT), trial.saved + saved);
            if trial.lead >= WINNING_LEAD {
                self.forest = trial.challenger;
            } else if trial.saved > -LOSING_DEFICIT && time < trial.end {
                trial.challenger.learn(sample, time, 1);
                self.trial = Some(trial);
            }
        }
        if let Some(records) = self.forest.loss.add(loss) {
            let challenger = self.forest.forgetting_all_but(records, time);
            self.trial =
                Some(Trial { challenger, lead: 0.0, saved: 0.0, end: time + TRIAL_RECORDS });
        }
        self.forest.learn(sample, time, slowdown);
    }

    fn save(&self, section: Section, out: &mut SectionWriter) {
        out.put(section, self);
        self.trial.iter().for_each(|trial| out.put(TRIAL, trial));
    }

    fn restore_rest(&mut self, stored: &mut SectionReader) -> Result<(), RestoreError> {
        self.trial = stored.take_optional(TRIAL)?;
        Ok(())
    }

    fn publish(&self, section: Section, _: &Vocabulary, out: &mut SectionWriter) {
        out.put(section, self);
    }

    fn is_valid(&self, width: Width, labels: usize) -> bool {
        self.forest.is_valid(width, labels)
    }
}
