//! How well probabilities rank an outcome, and how well they are calibrated.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// For the log loss, a probability is clipped to `CLIP..=1 - CLIP`, so that one miss is not
/// infinite.
const CLIP: f64 = 0.001;
/// Scores are counted in bins of their odds: 128 for each doubling, from 2^-24 to 2^24.
const BINS: u32 = 48 * 128;
const LOWEST_BIN: u32 = (127 - 24) << 7;

/// The log loss of a record whose true label was given this probability.
pub fn log_loss(probability: f64) -> f64 {
    -libm::log(probability.clamp(CLIP, 1.0 - CLIP))
}

/// The population stability index, from each bin's share in two sets. No share may be 0.
pub fn stability_index(shares: impl IntoIterator<Item = (f64, f64)>) -> f64 {
    shares.into_iter().map(|(before, now)| (now - before) * libm::log(now / before)).sum()
}

/// The AUC of scores, each with whether its record was positive.
pub fn auc(scored: impl IntoIterator<Item = (f64, bool)>) -> Option<f64> {
    let mut ranking = Ranking::default();
    scored.into_iter().for_each(|(score, is_positive)| ranking.add(score, is_positive));
    ranking.auc()
}

/// The totals of the records whose scores lie in one range: a histogram bin, or several merged.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Band {
    pub records: u64,
    pub positives: u64,
    pub score_sum: f64,
}

impl Band {
    pub fn plus(self, other: Self) -> Self {
        Self {
            records: self.records + other.records,
            positives: self.positives + other.positives,
            score_sum: self.score_sum + other.score_sum,
        }
    }

    pub fn mean_score(self) -> f64 {
        self.score_sum / self.records as f64
    }

    pub fn rate(self) -> Option<f64> {
        (self.records > 0).then(|| self.positives as f64 / self.records as f64)
    }
}

/// A histogram of scores, which holds any number of them in bounded space. Two scores whose odds
/// differ by under 1 % may count as a tie.
#[derive(Clone, Default)]
pub struct Ranking(HashMap<u32, Band>);

impl Ranking {
    pub fn add(&mut self, score: f64, is_positive: bool) {
        // A float's high bits are close to its logarithm.
        let odds = (score / (1.0 - score)).max(0.0) as f32;
        let bin = (odds.to_bits() >> 16).saturating_sub(LOWEST_BIN).min(BINS - 1);
        let band = self.0.entry(bin).or_default();
        *band = band.plus(Band { records: 1, positives: is_positive.into(), score_sum: score });
    }

    /// The same records, ranked for the other of two labels.
    pub fn reversed(&self) -> Self {
        let opposite = |&Band { records, positives, score_sum }| Band {
            records,
            positives: records - positives,
            score_sum: records as f64 - score_sum,
        };
        Self(self.0.iter().map(|(bin, band)| (BINS - 1 - bin, opposite(band))).collect())
    }

    /// The histogram's non-empty bins, from the highest scores to the lowest.
    pub fn bands(&self) -> impl Iterator<Item = Band> {
        let mut bins = Vec::from_iter(&self.0);
        bins.sort_unstable_by_key(|(bin, _)| **bin);
        bins.into_iter().rev().map(|(_, band)| *band)
    }

    /// Running totals from the highest band down: the records that a threshold at each band would
    /// flag.
    pub fn flagged(&self) -> impl Iterator<Item = Band> {
        self.bands().scan(Band::default(), |above, band| {
            *above = above.plus(band);
            Some(*above)
        })
    }

    pub fn total(&self) -> Band {
        self.bands().fold(Band::default(), Band::plus)
    }

    /// The records that a threshold flags.
    pub fn at_least(&self, threshold: f64) -> Band {
        self.bands()
            .take_while(|band| band.mean_score() >= threshold)
            .fold(Band::default(), Band::plus)
    }

    /// The chance that a positive record scores above a negative one. It needs some of each.
    pub fn auc(&self) -> Option<f64> {
        let Band { records, positives, .. } = self.total();
        let pairs = self.bands().zip(self.flagged()).map(|(band, flagged)| {
            (band.records - band.positives) as f64
                * (flagged.positives as f64 - band.positives as f64 / 2.0)
        });
        (0 < positives && positives < records)
            .then(|| pairs.sum::<f64>() / (positives as f64 * (records - positives) as f64))
    }

    /// The mean, over the positive records, of the precision at each one's score.
    pub fn average_precision(&self) -> Option<f64> {
        let positives = self.total().positives;
        let terms = self
            .bands()
            .zip(self.flagged())
            .map(|(band, flagged)| band.positives as f64 * flagged.rate().unwrap_or(0.0));
        (positives > 0).then(|| terms.sum::<f64>() / positives as f64)
    }
}

/// The model's probabilities for one labelled record. NaN is a value that is not known.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ranked {
    /// Whether the record has the positive label.
    pub is_positive: bool,
    pub score: f32,
    pub rules_score: f32,
    /// The probability that the model gave to the record's true label.
    pub likelihood: f32,
}

/// The measures that rest on probabilities.
#[derive(Clone, Default)]
pub struct RankingScores {
    pub model: Ranking,
    pub rules: Ranking,
    losses: u64,
    loss_sum: f64,
}

impl RankingScores {
    pub fn add(&mut self, Ranked { is_positive, score, rules_score, likelihood }: Ranked) {
        if !score.is_nan() {
            self.model.add(score.into(), is_positive);
            self.rules.add(rules_score.into(), is_positive);
        }
        if !likelihood.is_nan() {
            self.losses += 1;
            self.loss_sum += log_loss(likelihood.into());
        }
    }

    pub fn reversed(&self) -> Self {
        Self { model: self.model.reversed(), rules: self.rules.reversed(), ..*self }
    }

    /// Keeps the log loss alone, for a model without a positive label.
    pub fn unranked(&self) -> Self {
        Self { model: Ranking::default(), rules: Ranking::default(), ..*self }
    }

    pub fn log_loss(&self) -> Option<f64> {
        (self.losses > 0).then(|| self.loss_sum / self.losses as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_measures_of_a_worked_ranking_come_out() {
        let mut ranking = Ranking::default();
        for (score, is_positive) in
            [(0.9, true), (0.5, false), (0.5, true), (0.001, false), (0.0, false)]
        {
            ranking.add(score, is_positive);
        }
        // Of six pairs, five are in order and one is a tie.
        assert_eq!(ranking.auc(), Some(5.5 / 6.0));
        assert_eq!(ranking.reversed().auc(), ranking.auc());
        assert_eq!(ranking.average_precision(), Some((1.0 + 2.0 / 3.0) / 2.0));
        assert_eq!((ranking.at_least(0.5).records, ranking.at_least(0.5).positives), (3, 2));
        assert_eq!(auc([(1.0, true), (0.2, true)]), None);
    }

    #[test]
    fn tiny_scores_are_still_told_apart() {
        assert_eq!(auc([(2e-6, true), (1e-6, false)]), Some(1.0));
    }
}
