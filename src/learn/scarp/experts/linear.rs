//! A softmax over a weighted sum of inputs, of which each record has only a few.

use serde::{Deserialize, Serialize};

use super::arithmetic::{Weight, softmax};
use crate::model::LabelId;

#[derive(Default, Serialize, Deserialize)]
pub struct Linear {
    /// By label, then by input.
    weights: Vec<Vec<Weight>>,
    /// The index and the value of each of the last record's inputs that is not 0.
    #[serde(skip)]
    pub inputs: Vec<(usize, f32)>,
    #[serde(skip)]
    errors: Vec<f32>,
}

impl Linear {
    pub fn widen(&mut self, inputs: usize, labels: usize) {
        self.weights.resize(labels, Vec::new());
        self.weights.iter_mut().for_each(|weights| weights.resize(inputs, Weight::default()));
    }

    pub fn score(&self, scores: &mut [f32]) {
        for (score, weights) in scores.iter_mut().zip(&self.weights) {
            *score = self.inputs.iter().map(|&(at, value)| weights[at].value * value).sum();
        }
    }

    /// `scores` are those of the inputs.
    pub fn learn(&mut self, scores: &[f32], label: LabelId, rate: f32, keep: f32) {
        self.errors.clear();
        self.errors.extend_from_slice(scores);
        softmax(&mut self.errors);
        self.errors[label as usize] -= 1.0;
        for (weights, &error) in self.weights.iter_mut().zip(&self.errors) {
            if error.abs() > 0.005 {
                self.inputs
                    .iter()
                    .for_each(|&(at, value)| weights[at].step(-error * value, rate, keep));
            }
        }
    }
}
