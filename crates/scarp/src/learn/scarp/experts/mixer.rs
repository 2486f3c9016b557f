//! Blends the opinions into calibrated probabilities: a softmax of their weighted sum.
//!
//! An opinion is the label scores of the winning rule or of one expert. The opinions are highly
//! correlated, which makes plain gradient steps slow and noisy. So the weights are learnt by a
//! Kalman filter, which takes a Newton step for each record.

use std::iter::zip;

use serde::{Deserialize, Serialize};

use crate::learn::scarp::arithmetic::{add_scaled, dot, softmax};
use crate::model::LabelId;

/// The variance of a weight before anything is learnt.
const FIRST_VARIANCE: f64 = 0.08;
/// What each record adds to a weight's variance, so that the weights can keep adapting.
const DRIFT_VARIANCE: f64 = 5e-7;
/// A weight is negligible if its expected square is below the square of this.
const NEGLIGIBLE: f64 = 0.09;
const MAX_OPINIONS: usize = 16;

#[derive(Clone, Serialize, Deserialize)]
pub struct Mixer {
    names: Vec<String>,
    /// One weight for each opinion, in order. Opinions beyond the last weight are ignored.
    weights: Vec<f32>,
    /// The covariance matrix of the weights, row by row.
    covariance: Vec<f64>,
    #[serde(skip)]
    muted: [bool; MAX_OPINIONS],
}

impl Mixer {
    pub fn new(members: &[(&str, f32)]) -> Self {
        let size = members.len();
        assert!(size <= MAX_OPINIONS);
        let diagonal = |at: usize| if at.is_multiple_of(size + 1) { FIRST_VARIANCE } else { 0.0 };
        Self {
            names: members.iter().map(|(name, _)| (*name).to_owned()).collect(),
            weights: members.iter().map(|&(_, weight)| weight).collect(),
            covariance: (0..size * size).map(diagonal).collect(),
            muted: [false; MAX_OPINIONS],
        }
    }

    /// Carries the weights over to `members`, matched by name. A new member starts with a weight
    /// of 0.
    pub fn with_members(&self, members: &[(&str, f32)]) -> Self {
        let weight = |name| zip(&self.names, &self.weights).find(|(known, _)| *known == name);
        let carried =
            members.iter().map(|&(name, _)| (name, weight(name).map_or(0.0, |(_, w)| *w)));
        let mut mixer = Self::new(&carried.collect::<Vec<_>>());
        if mixer.names == self.names {
            mixer.covariance.clone_from(&self.covariance);
        }
        mixer
    }

    /// Raises the variance of every weight, so that the weights adapt quickly to a change in the
    /// stream.
    pub fn loosen(&mut self) {
        let size = self.weights.len();
        (0..size).for_each(|place| self.covariance[place * (size + 1)] += FIRST_VARIANCE / 2.0);
    }

    /// Sets the weights of the opinions that are not `heard` to 0, and keeps them there until the
    /// next call. Returns true if one of them had any weight.
    pub fn hear_only(&mut self, heard: impl Fn(usize) -> bool) -> bool {
        let size = self.weights.len();
        self.muted = std::array::from_fn(|place| place < size && !heard(place));
        let had_weight =
            zip(&self.weights, self.muted).any(|(&weight, muted)| muted && weight != 0.0);
        for place in (0..size).filter(|&place| self.muted[place]) {
            self.weights[place] = 0.0;
            for other in (0..size).filter(|&other| other != place) {
                self.covariance[place * size + other] = 0.0;
                self.covariance[other * size + place] = 0.0;
            }
        }
        had_weight
    }

    /// Takes this one opinion at its word, until new records teach better weights.
    pub fn restart_from(&mut self, place: usize) {
        self.weights.fill(0.0);
        self.weights[place] = 1.0;
        self.loosen();
    }

    /// A copy in which this opinion's weight is at least 0.
    pub fn without_negative_weight(&self, place: usize) -> Self {
        let mut mixer = self.clone();
        mixer.weights[place] = mixer.weights[place].max(0.0);
        mixer
    }

    pub fn weights(&self) -> &[f32] {
        &self.weights
    }

    /// Whether the weight at index `place` is known to be negligible. While an expert is skipped,
    /// the variance of its weight grows, so in time it is asked again.
    pub fn ignores(&self, place: usize) -> bool {
        self.weights.get(place).is_none_or(|&weight| {
            let variance = self.covariance[place * (self.weights.len() + 1)];
            f64::from(weight * weight) + variance < NEGLIGIBLE * NEGLIGIBLE
        })
    }

    /// Writes the blended `probabilities`. Each opinion has a score for each label, on the scale of
    /// a log-probability.
    pub fn mix(&self, opinions: &[Vec<f32>], probabilities: &mut Vec<f32>) {
        probabilities.clear();
        probabilities.resize(opinions[0].len(), 0.0);
        for (&weight, scores) in zip(&self.weights, opinions) {
            add_scaled(probabilities, weight, scores);
        }
        softmax(probabilities);
    }

    /// Updates the weights with one record's true label. `probabilities` must be what
    /// [`mix`](Self::mix) returned for these opinions.
    pub fn learn(&mut self, opinions: &[Vec<f32>], probabilities: &[f32], label: LabelId) {
        let size = self.weights.len();
        let right = f64::from(probabilities[label as usize]);
        if right > 0.9999 {
            return;
        }
        // How far each opinion puts the true label above the others.
        let mut margins = [0.0; MAX_OPINIONS];
        let heard =
            zip(zip(&mut margins[..size], opinions), self.muted).filter(|(_, muted)| !muted);
        for ((margin, scores), _) in heard {
            *margin =
                f64::from(scores[label as usize] - dot(scores, probabilities)) / (1.0 - right);
        }
        let along = |row: &[f64]| zip(row, &margins).map(|(a, b)| a * b).sum::<f64>();
        let mut step = [0.0; MAX_OPINIONS];
        zip(&mut step, self.covariance.chunks(size)).for_each(|(step, row)| *step = along(row));
        // The floor on the curvature keeps a confident mistake from causing a huge step.
        let curvature = right.max(0.1) * (1.0 - right);
        let damping = 1.0 / (1.0 + curvature * along(&step[..size]));
        for (place, row) in self.covariance.chunks_mut(size).enumerate() {
            self.weights[place] += ((1.0 - right) * damping * step[place]) as f32;
            zip(&mut *row, &step)
                .for_each(|(cell, other)| *cell -= curvature * damping * (step[place] * other));
            if row[place] < FIRST_VARIANCE {
                row[place] += DRIFT_VARIANCE;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn an_opinion_is_ignored_while_it_is_noise_and_heard_again_when_it_is_not() {
        let dice = &mut rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let (mut mixer, mut probabilities) = (Mixer::new(&[("a", 0.5), ("b", 0.5)]), Vec::new());
        let mut share_ignored = |records: u32, weight_of_b: f32| {
            let mut ignored = 0;
            for _ in 0..records {
                let [a, b] = [(); 2].map(|()| dice.random_range(-4.0..4.0));
                let label = dice.random::<f32>() * (1.0 + (-a - weight_of_b * b).exp()) < 1.0;
                let is_ignored = mixer.ignores(1);
                assert!(!mixer.ignores(0));
                let opinions = [vec![0.0, a], vec![0.0, if is_ignored { 0.0 } else { b }]];
                mixer.mix(&opinions, &mut probabilities);
                mixer.learn(&opinions, &probabilities, label.into());
                ignored += u32::from(is_ignored);
            }
            f64::from(ignored) / f64::from(records)
        };
        assert!(share_ignored(50_000, 0.0) > 0.9);
        assert!(share_ignored(50_000, 1.0) < 0.5);
        assert_eq!(share_ignored(10_000, 1.0), 0.0);
    }
}
