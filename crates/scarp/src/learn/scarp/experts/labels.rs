//! The experts that look at the labels alone, and at no field.

use std::iter::zip;

use serde::{Deserialize, Serialize};

use super::expert::{Example, Expert, Input};
use crate::learn::directions::Directions;
use crate::learn::labels::Relabelling;
use crate::learn::scarp::arithmetic::ln;
use crate::learn::scratch::Scratch;
use crate::learn::stored::{Section, SectionWriter};
use crate::learn::vocabulary::Width;
use crate::model::LabelId;

/// Updates a moving average of each label's share with one record of `label`.
pub fn follow(shares: &mut [f32], label: LabelId, rate: f32) {
    // The small constant keeps a share clear of subnormal numbers, which are slow.
    shares.iter_mut().for_each(|share| *share = (1.0 - rate) * *share + 1e-12);
    shares[label as usize] += rate;
}

/// Scales shares so that they add up to 1 again.
pub fn normalise(shares: &mut [f32]) {
    let total = shares.iter().sum::<f32>().max(1e-12);
    shares.iter_mut().for_each(|share| *share /= total);
}

/// Each label's share of the last few thousand records. Its weight calibrates the blend.
#[derive(Default, Serialize, Deserialize)]
pub struct Prior {
    seen: u32,
    shares: Vec<f32>,
}

impl Expert for Prior {
    fn widen(&mut self, _: Width, labels: usize) {
        self.shares.resize(labels, 0.0);
    }

    fn relabel(&mut self, relabelling: &Relabelling) {
        relabelling.keep(&mut self.shares);
        normalise(&mut self.shares);
    }

    fn is_monotone(&self, _: &Directions) -> bool {
        true
    }

    fn score(&self, _: &Input, _: &mut Scratch, scores: &mut [f32]) {
        let floor = 1.0 / (self.seen as f32 + 1.0);
        zip(scores, &self.shares).for_each(|(score, share)| *score = ln(floor + share));
    }

    fn observe(&mut self, example: &Example) {
        self.seen = (self.seen + 1).min(4000);
        follow(&mut self.shares, example.label, 1.0 / self.seen as f32);
    }

    fn save(&self, section: Section, out: &mut SectionWriter) {
        out.put(section, self);
    }

    fn is_valid(&self, _: Width, _: usize) -> bool {
        true
    }
}

/// Each label's share of the last ten or so records.
#[derive(Default, Serialize, Deserialize)]
pub struct RecentLabels(pub Vec<f32>);

impl Expert for RecentLabels {
    fn widen(&mut self, _: Width, labels: usize) {
        self.0.resize(labels, 0.0);
    }

    fn relabel(&mut self, relabelling: &Relabelling) {
        relabelling.keep(&mut self.0);
    }

    fn score(&self, _: &Input, _: &mut Scratch, scores: &mut [f32]) {
        zip(scores, &self.0).for_each(|(score, share)| *score = ln(0.05 + share));
    }

    fn observe(&mut self, example: &Example) {
        follow(&mut self.0, example.label, 0.1);
    }

    fn save(&self, section: Section, out: &mut SectionWriter) {
        out.put(section, self);
    }
}

/// Predicts that the previous record's label repeats.
#[derive(Default, Serialize, Deserialize)]
pub struct LastLabel(pub LabelId);

impl Expert for LastLabel {
    fn widen(&mut self, _: Width, _: usize) {}

    fn relabel(&mut self, relabelling: &Relabelling) {
        self.0 = relabelling.place(self.0).unwrap_or(0);
    }

    fn score(&self, _: &Input, _: &mut Scratch, scores: &mut [f32]) {
        scores[self.0 as usize] = 2.0;
    }

    fn observe(&mut self, example: &Example) {
        self.0 = example.label;
    }

    fn save(&self, section: Section, out: &mut SectionWriter) {
        out.put(section, self);
    }
}
