//! A neural network with one hidden layer, for curved and slanted borders.

use std::iter::zip;

use serde::{Deserialize, Serialize};

use super::arithmetic::{add_scaled, dot, scatter, softmax};
use super::scale::Point;
use crate::learn::vocabulary::{UNSEEN, Width};
use crate::model::LabelId;

const UNITS: usize = 64;
/// All category values share this many rows of weights.
const SHARED_ROWS: usize = 512;

type Layer = [f32; UNITS];

#[derive(Default, Serialize, Deserialize)]
pub struct Network {
    /// Rows of `UNITS` weights: the biases, then one for each number.
    numbers: Vec<f32>,
    categories: Vec<f32>,
    /// A row for each label.
    outputs: Vec<f32>,
    #[serde(skip)]
    errors: Vec<f32>,
}

fn shared_rows(point: &Point) -> impl Iterator<Item = usize> {
    let known = point.categories.iter().enumerate().filter(|(_, value)| **value < UNSEEN);
    known.map(|(field, &value)| (scatter(field as u64) as usize + usize::from(value)) % SHARED_ROWS)
}

fn rows(weights: &[f32]) -> &[Layer] {
    weights.as_chunks().0
}

fn rows_mut(weights: &mut [f32]) -> &mut [Layer] {
    weights.as_chunks_mut().0
}

fn extend(weights: &mut Vec<f32>, rows: usize, seed: u64, spread: f32) {
    let start = |at: usize| scatter(seed << 32 | at as u64) as f32 / u32::MAX as f32 * 2.0 - 1.0;
    weights.extend((weights.len()..rows * UNITS).map(|at| spread * start(at)));
}

impl Network {
    pub fn widen(&mut self, width: Width, labels: usize) {
        let spread = 1.0 / (width.fields().max(1) as f32).sqrt();
        extend(&mut self.numbers, 1, 1, 0.5);
        extend(&mut self.numbers, 1 + width.numbers, 1, spread);
        extend(&mut self.categories, width.categories.min(1) * SHARED_ROWS, 2, spread / 4.0);
        extend(&mut self.outputs, labels, 3, 0.2);
    }

    fn hidden(&self, point: &Point) -> Layer {
        let mut sums = rows(&self.numbers)[0];
        for (weights, &value) in zip(&rows(&self.numbers)[1..], &point.numbers) {
            add_scaled(&mut sums, value, weights);
        }
        shared_rows(point).for_each(|at| add_scaled(&mut sums, 1.0, &rows(&self.categories)[at]));
        sums.map(|sum| if sum > 0.0 { sum } else { 0.0 })
    }

    pub fn score(&self, point: &Point, scores: &mut [f32]) {
        let hidden = self.hidden(point);
        zip(scores, rows(&self.outputs))
            .for_each(|(score, weights)| *score = dot(weights, &hidden));
    }

    pub fn learn(&mut self, point: &Point, label: LabelId, rate: f32) {
        let hidden = self.hidden(point);
        self.errors.clear();
        self.errors.extend(rows(&self.outputs).iter().map(|weights| dot(weights, &hidden)));
        softmax(&mut self.errors);
        self.errors[label as usize] -= 1.0;
        if self.errors[label as usize] > -0.005 {
            return;
        }
        let mut blame = [0.0; UNITS];
        // Both steps shrink as their inputs grow, so that no record can throw the weights far.
        let outer = rate / (1.0 + dot(&hidden, &hidden) * 0.05);
        for (weights, &error) in zip(rows_mut(&mut self.outputs), &self.errors) {
            if error.abs() > 0.002 {
                add_scaled(&mut blame, error, weights);
                add_scaled(weights, -outer * error, &hidden);
            }
        }
        zip(&mut blame, hidden)
            .for_each(|(blame, unit)| *blame = if unit > 0.0 { *blame } else { 0.0 });
        let size = dot(&point.numbers, &point.numbers) + point.categories.len() as f32 + 1.0;
        let inner = -rate / (1.0 + size * dot(&blame, &blame) * 0.03);
        for (weights, value) in zip(rows_mut(&mut self.numbers), [1.0].iter().chain(&point.numbers))
        {
            add_scaled(weights, inner * value, &blame);
        }
        for at in shared_rows(point) {
            add_scaled(&mut rows_mut(&mut self.categories)[at], inner, &blame);
        }
    }

    /// Lets the weights that no record holds up fade.
    pub fn fade(&mut self, keep: f32) {
        for weight in self.numbers.iter_mut().chain(&mut self.categories).chain(&mut self.outputs) {
            *weight = if weight.abs() > 1e-6 { *weight * keep } else { *weight };
        }
    }
}
