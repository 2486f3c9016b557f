//! Blends the opinions into one, with weights that it learns.

use std::iter::zip;

use serde::{Deserialize, Serialize};

use super::arithmetic::{Weight, add_scaled, dot, softmax};
use crate::learn::tally::first_best;
use crate::model::LabelId;

#[derive(Serialize, Deserialize)]
pub struct Mixer {
    /// One for each of the first opinions. It ignores the others.
    weights: Vec<Weight>,
    /// By label, for the last record.
    #[serde(skip)]
    probabilities: Vec<f32>,
}

impl Mixer {
    pub fn new(weights: &[f32]) -> Self {
        Self { weights: weights.iter().copied().map(Weight::new).collect(), probabilities: vec![] }
    }

    /// Each opinion has a score for each label, on the scale of a log-probability.
    pub fn mix(&mut self, opinions: &[Vec<f32>]) {
        self.probabilities.clear();
        self.probabilities.resize(opinions[0].len(), 0.0);
        for (weight, scores) in zip(&self.weights, opinions) {
            add_scaled(&mut self.probabilities, weight.value, scores);
        }
        softmax(&mut self.probabilities);
    }

    pub fn probabilities(&self) -> impl Iterator<Item = (LabelId, f64)> {
        zip(0.., &self.probabilities).map(|(label, &probability)| (label, probability.into()))
    }

    pub fn label(&self) -> Option<LabelId> {
        first_best(self.probabilities())
    }

    pub fn learn(&mut self, opinions: &[Vec<f32>], label: LabelId) {
        for (weight, scores) in zip(&mut self.weights, opinions) {
            weight.step(scores[label as usize] - dot(scores, &self.probabilities), 0.1, 0.9995);
        }
    }
}
