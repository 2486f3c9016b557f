//! Counts of a model's answers, from which the measures are worked out exactly.

use std::collections::BTreeMap;

use serde::Serialize;

use super::MIN_RECORDS;
use super::interval::{Estimate, Estimates, Share};

/// Scores are published to six places, so they are counted in millionths. That loses nothing, and
/// bounds the memory however long the file is.
const MILLION: u32 = 1_000_000;
const CALIBRATION_BANDS: u64 = 10;

/// A model's answer to one record, as it bears on the positive label.
#[derive(Clone, Copy, Debug)]
pub struct Judged {
    pub score: f64,
    /// Whether the answer was the positive label.
    pub is_flagged: bool,
    /// Whether the record has the positive label. None if it has no label.
    pub is_positive: Option<bool>,
}

/// Records by their label.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub positives: u64,
    pub negatives: u64,
    pub unlabelled: u64,
}

impl Counts {
    fn of_one(is_positive: Option<bool>) -> Self {
        let [positives, negatives, unlabelled] =
            [Some(true), Some(false), None].map(|kind| u64::from(kind == is_positive));
        Self { positives, negatives, unlabelled }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            positives: self.positives + other.positives,
            negatives: self.negatives + other.negatives,
            unlabelled: self.unlabelled + other.unlabelled,
        }
    }

    fn reversed(self) -> Self {
        Self { positives: self.negatives, negatives: self.positives, ..self }
    }

    pub fn labelled(self) -> u64 {
        self.positives + self.negatives
    }

    pub fn all(self) -> u64 {
        self.labelled() + self.unlabelled
    }
}

/// Labelled records with neighbouring scores.
#[derive(Debug, Serialize)]
pub struct CalibrationBand {
    pub records: u64,
    /// `mean_score`, and the `rate` of the positive label.
    #[serde(flatten)]
    pub figures: Estimates,
}

#[derive(Clone, Default)]
pub struct Tally {
    by_score: BTreeMap<u32, Counts>,
    /// The records that were answered with the positive label.
    pub flagged: Counts,
    /// The records that were answered with another label.
    pub passed: Counts,
    /// The records that got a null decision, which no measure includes.
    pub unanswered: u64,
}

impl Tally {
    /// None is a null decision.
    pub fn add(&mut self, answer: Option<Judged>) {
        let Some(Judged { score, is_flagged, is_positive }) = answer else {
            return self.unanswered += 1;
        };
        let millionths = (score.clamp(0.0, 1.0) * f64::from(MILLION)).round() as u32;
        let by_answer = if is_flagged { &mut self.flagged } else { &mut self.passed };
        for counts in [self.by_score.entry(millionths).or_default(), by_answer] {
            *counts = counts.plus(Counts::of_one(is_positive));
        }
    }

    /// Makes the other of two labels the positive one.
    pub fn reverse(&mut self) {
        let opposite = |(score, counts): (&u32, &Counts)| (MILLION - score, counts.reversed());
        self.by_score = self.by_score.iter().map(opposite).collect();
        (self.flagged, self.passed) = (self.passed.reversed(), self.flagged.reversed());
    }

    /// Replaces the answers with those that this threshold gives.
    pub fn apply_threshold(&mut self, threshold: f64) {
        let side = |is_flagged: bool| {
            let scores = self.scores().filter(|(score, _)| (*score >= threshold) == is_flagged);
            scores.fold(Counts::default(), |sum, (_, counts)| sum.plus(counts))
        };
        (self.flagged, self.passed) = (side(true), side(false));
    }

    /// Each score with its records, the highest first.
    pub fn scores(&self) -> impl DoubleEndedIterator<Item = (f64, Counts)> {
        let scores = self.by_score.iter().rev();
        scores.map(|(&score, &counts)| (f64::from(score) / f64::from(MILLION), counts))
    }

    /// The records that were answered.
    pub fn total(&self) -> Counts {
        self.flagged.plus(self.passed)
    }

    pub fn flagged_share(&self) -> Share {
        Share { part: self.flagged.all(), whole: self.total().all() }
    }

    /// Whether enough records have a label for the measures to hide each one's.
    pub fn has_labels(&self) -> bool {
        self.total().labelled() >= MIN_RECORDS
    }

    /// Adds the measures that need labels, if there are enough of those.
    pub fn add_labelled_figures(&self, figures: &mut Estimates) {
        if !self.has_labels() {
            return;
        }
        let total = self.total();
        let share = |part, whole| Share { part, whole }.estimate();
        let sum: f64 = self.scores().map(|(score, it)| score * it.labelled() as f64).sum();
        figures.add("auc", self.auc());
        figures.add("false_positive_rate", share(self.flagged.negatives, total.negatives));
        figures.add("false_negative_rate", share(self.passed.positives, total.positives));
        figures.add_plain("mean_score", Some(sum / total.labelled() as f64));
        figures.add("rate", share(total.positives, total.labelled()));
    }

    /// The AUC, with DeLong's interval. It needs some records of each kind.
    pub fn auc(&self) -> Option<Estimate> {
        let total = Some(self.total()).filter(|it| it.positives > 0 && it.negatives > 0)?;
        let (positives, negatives) = (total.positives as f64, total.negatives as f64);
        let (mut above, mut sum, mut squares) = (Counts::default(), 0.0, [0.0; 2]);
        for (_, here) in self.scores() {
            // The share of the other kind that a record with this score is ranked rightly against.
            let of_positive =
                1.0 - (above.negatives as f64 + here.negatives as f64 / 2.0) / negatives;
            let of_negative = (above.positives as f64 + here.positives as f64 / 2.0) / positives;
            sum += here.positives as f64 * of_positive;
            squares[0] += here.positives as f64 * of_positive * of_positive;
            squares[1] += here.negatives as f64 * of_negative * of_negative;
            above = above.plus(here);
        }
        let auc = sum / positives;
        let part = |squares: f64, count: f64| (squares / count - auc * auc) / (count - 1.0);
        let variance = part(squares[0], positives) + part(squares[1], negatives);
        // With one record of a kind, or with scores that part the two kinds perfectly, the variance
        // cannot be estimated, and an interval of no width would claim certainty.
        let is_known = positives.min(negatives) > 1.0 && variance > 1e-15;
        Some(Estimate::with_variance(auc, is_known.then_some(variance)))
    }

    /// The Kolmogorov-Smirnov statistic: the widest gap, at any threshold, between the shares of
    /// the positive and of the negative records that reach it.
    pub fn ks(&self) -> Option<f64> {
        let (total, mut above, mut widest) = (self.total(), Counts::default(), 0.0_f64);
        for (_, here) in self.scores() {
            above = above.plus(here);
            let recall = Share { part: above.positives, whole: total.positives }.value()?;
            let alarms = Share { part: above.negatives, whole: total.negatives }.value()?;
            widest = widest.max((recall - alarms).abs());
        }
        Some(widest)
    }

    /// The labelled records in up to ten bands of about equal size, the lowest scores first.
    pub fn calibration(&self) -> Vec<CalibrationBand> {
        let mut left = self.total().labelled();
        let size = (left / CALIBRATION_BANDS).max(MIN_RECORDS);
        let mut bands: Vec<(Counts, f64)> = Vec::new();
        for (score, here) in self.scores().rev().filter(|(_, here)| here.labelled() > 0) {
            let is_full = |band: &(Counts, f64)| band.0.labelled() >= size;
            let is_worth_a_band = left >= (size / 2).max(MIN_RECORDS);
            if bands.last().is_none_or(|last| is_full(last) && is_worth_a_band) {
                bands.push(Default::default());
            }
            if let Some((counts, sum)) = bands.last_mut() {
                (*counts, *sum) = (counts.plus(here), *sum + score * here.labelled() as f64);
            }
            left -= here.labelled();
        }
        let band = |(counts, sum): (Counts, f64)| {
            let (records, mut figures) = (counts.labelled(), Estimates::default());
            figures.add_plain("mean_score", Some(sum / records as f64));
            figures.add("rate", Share { part: counts.positives, whole: records }.estimate());
            CalibrationBand { records, figures }
        };
        bands.into_iter().map(band).collect()
    }
}
