//! A neural network with one hidden layer, for curved and oblique decision boundaries.

use std::iter::zip;

use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use super::expert::{Example, Expert, Input};
use super::scale::Point;
use crate::learn::labels::Relabelling;
use crate::learn::scarp::arithmetic::{add_scaled, dot, scatter, softmax};
use crate::learn::scarp::pace::is_picked;
use crate::learn::scratch::Scratch;
use crate::learn::stored::{RestoreError, Section, SectionReader, SectionWriter};
use crate::learn::vocabulary::{UNSEEN, Vocabulary, Width};
use crate::model::LabelId;

const UNITS: usize = 64;
/// All category values share this many rows of weights.
const SHARED_ROWS: usize = 512;
/// The training steps for each new record, at the full pace. The first is on that record, and the
/// others replay records of the window.
const STEPS: u64 = 4;
/// The averaged weights are updated every `AVERAGE_EVERY` trained records at the full pace, and move
/// at least `AVERAGE_RATE` of the way to the trained weights.
const AVERAGE_EVERY: u64 = 32;
const AVERAGE_RATE: f32 = 0.07;

/// The centres follow one trained record in `CENTRE_EVERY`, and forget at least at `CENTRE_RATE`.
const CENTRE_EVERY: u64 = 4;
const CENTRE_RATE: f32 = 0.001;
/// Older checkpoints and snapshots lack this section, and their centres are 0.
const CENTRES: Section = Section { name: "network's centres", version: 1 };

type Layer = [f32; UNITS];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Network {
    /// Rows of `UNITS` weights: a row of biases, then one row for each numeric field.
    pub numbers: Vec<f32>,
    pub categories: Vec<f32>,
    /// The output layer's weights, with one row for each label.
    pub outputs: Vec<f32>,
}

/// A network in training, and a running mean of its weights. The mean is less noisy, so it makes
/// the predictions.
#[derive(Default, Serialize, Deserialize)]
pub struct AveragedNetwork {
    steps: u64,
    learning: Network,
    mean: Network,
    /// For each category field, the mean of what its values add to the hidden units. An explanation
    /// starts from there, so that a typical value has no effect.
    #[serde(skip)]
    centres: Vec<f32>,
}

#[derive(Default)]
struct Work {
    errors: Vec<f32>,
    replayed: Point,
}

fn shared_row(field: usize, value: usize) -> usize {
    (scatter(field as u64) as usize + value) % SHARED_ROWS
}

fn shared_rows(point: &Point) -> impl Iterator<Item = usize> {
    let known = point.categories.iter().enumerate().filter(|(_, value)| **value < UNSEEN);
    known.map(|(field, &value)| shared_row(field, value.into()))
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
    fn widen(&mut self, width: Width, labels: usize) {
        let spread = 1.0 / (width.fields().max(1) as f32).sqrt();
        extend(&mut self.numbers, 1, 1, 0.5);
        extend(&mut self.numbers, 1 + width.numbers, 1, spread);
        extend(&mut self.categories, width.categories.min(1) * SHARED_ROWS, 2, spread / 4.0);
        extend(&mut self.outputs, labels, 3, 0.2);
    }

    #[inline(always)]
    fn hidden(&self, point: &Point) -> Layer {
        self.sums(point).map(|sum| if sum > 0.0 { sum } else { 0.0 })
    }

    /// The input of each hidden unit.
    #[inline(always)]
    fn sums(&self, point: &Point) -> Layer {
        let mut sums = rows(&self.numbers)[0];
        for (weights, &value) in zip(&rows(&self.numbers)[1..], &point.numbers) {
            add_scaled(&mut sums, value, weights);
        }
        shared_rows(point).for_each(|at| add_scaled(&mut sums, 1.0, &rows(&self.categories)[at]));
        sums
    }

    #[inline(always)]
    fn score(&self, point: &Point, scores: &mut [f32]) {
        let hidden = self.hidden(point);
        zip(scores, rows(&self.outputs))
            .for_each(|(score, weights)| *score = dot(weights, &hidden));
    }

    #[inline(always)]
    fn learn(&mut self, point: &Point, label: LabelId, rate: f32, errors: &mut Vec<f32>) {
        let hidden = self.hidden(point);
        errors.clear();
        errors.extend(rows(&self.outputs).iter().map(|weights| dot(weights, &hidden)));
        softmax(errors);
        errors[label as usize] -= 1.0;
        if errors[label as usize] > -0.002 {
            return;
        }
        let mut blame = [0.0; UNITS];
        // Each layer's step size shrinks as its inputs grow, so that no record causes a huge
        // update.
        let outer = rate / (1.0 + dot(&hidden, &hidden) * 0.05);
        for (weights, &error) in zip(rows_mut(&mut self.outputs), &*errors) {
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

    fn weights_mut(&mut self) -> [&mut Vec<f32>; 3] {
        [&mut self.numbers, &mut self.categories, &mut self.outputs]
    }

    /// Each unit's change from the average record is divided among the fields in proportion to
    /// what they added to its input, as DeepLIFT's rescale rule does.
    #[inline(always)]
    fn explain(&self, point: &Point, centres: &[Layer], contrast: &[f32], effects: &mut [f32]) {
        let (mut biases, sums) = (rows(&self.numbers)[0], self.sums(point));
        centres.iter().for_each(|centre| add_scaled(&mut biases, 1.0, centre));
        let mut slopes = [0.0; UNITS];
        zip(contrast, rows(&self.outputs))
            .for_each(|(&share, row)| add_scaled(&mut slopes, share, row));
        for ((slope, bias), sum) in zip(zip(&mut slopes, &biases), &sums) {
            let (rise, passed) = (sum - bias, sum.max(0.0) - bias.max(0.0));
            *slope *= passed / if rise == 0.0 { 1.0 } else { rise };
        }
        let (numbers, categories) = effects.split_at_mut(point.numbers.len());
        for ((effect, value), row) in zip(zip(numbers, &point.numbers), &rows(&self.numbers)[1..]) {
            *effect += value * dot(row, &slopes);
        }
        for (field, &value) in point.categories.iter().enumerate().filter(|(_, it)| **it < UNSEEN) {
            categories[field] +=
                dot(&rows(&self.categories)[shared_row(field, value.into())], &slopes);
        }
        for (effect, centre) in zip(categories, centres) {
            *effect -= dot(centre, &slopes);
        }
    }
}

// The functions below use wider vectors where the processor has them. The results are the same.

#[multiversion(targets("x86_64+avx2"))]
fn score(network: &Network, point: &Point, scores: &mut [f32]) {
    network.score(point, scores);
}

#[multiversion(targets("x86_64+avx2"))]
fn explain(network: &AveragedNetwork, point: &Point, contrast: &[f32], effects: &mut [f32]) {
    network.mean.explain(point, rows(&network.centres), contrast, effects);
}

/// Decays the weights by `keep`, and moves their means this `share` of the way to them.
#[multiversion(targets("x86_64+avx2"))]
fn decay_and_average(weights: &mut [f32], means: &mut [f32], keep: f32, share: f32) {
    for (weight, mean) in zip(weights, means) {
        *weight *= if weight.abs() > 1e-6 { keep } else { 1.0 };
        *mean += share * (*weight - *mean);
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn step(network: &mut Network, point: &Point, label: LabelId, rate: f32, errors: &mut Vec<f32>) {
    network.learn(point, label, rate, errors);
}

impl AveragedNetwork {
    pub fn from(network: Network, steps: u64) -> Self {
        Self { steps, mean: network.clone(), learning: network, centres: Vec::new() }
    }

    fn follow_centres(&mut self, point: &Point) {
        // A young network's weights change fast, so its centres forget fast too.
        let rate = CENTRE_RATE.max(4.0 * CENTRE_EVERY as f32 / self.steps as f32).min(1.0);
        self.centres.resize(point.categories.len() * UNITS, 0.0);
        for ((field, &value), centre) in
            zip(point.categories.iter().enumerate(), rows_mut(&mut self.centres))
        {
            let own = match value < UNSEEN {
                true => &rows(&self.mean.categories)[shared_row(field, value.into())],
                false => &[0.0; UNITS],
            };
            // The small constant keeps a centre clear of subnormal numbers, which are slow.
            zip(centre, own).for_each(|(centre, own)| *centre += rate * (own - *centre) + 1e-12);
        }
    }
}

impl Expert for AveragedNetwork {
    fn widen(&mut self, width: Width, labels: usize) {
        self.learning.widen(width, labels);
        self.mean.widen(width, labels);
    }

    fn relabel(&mut self, relabelling: &Relabelling) {
        relabelling.keep_rows(&mut self.learning.outputs, UNITS);
        relabelling.keep_rows(&mut self.mean.outputs, UNITS);
    }

    fn score(&self, input: &Input, _: &mut Scratch, scores: &mut [f32]) {
        score(&self.mean, input.point, scores);
    }

    fn explain(&self, input: &Input, _: &mut Scratch, contrast: &[f32], effects: &mut [f32]) {
        explain(self, input.point, contrast, effects);
    }

    fn learn(
        &mut self,
        Input { point, window, .. }: &Input,
        example: &Example,
        scratch: &mut Scratch,
        _: &[f32],
    ) {
        if !is_picked(example.time, example.slowdown.div_ceil(STEPS)) {
            return;
        }
        let (Work { errors, replayed }, slowdown) = (scratch.get(), example.slowdown.min(STEPS));
        self.steps += 1;
        let rate = (0.1 / (1.0 + self.steps as f32 / 5000.0).sqrt()).max(0.02);
        step(&mut self.learning, point, example.label, rate, errors);
        for nth in (0..STEPS / slowdown - 1).filter(|_| window.len() > 0) {
            let slot = scatter(self.steps * 16 + nth) as usize % window.len();
            let label = window.read(slot, replayed);
            step(&mut self.learning, replayed, label, rate, errors);
        }
        if self.steps.is_multiple_of(AVERAGE_EVERY * slowdown) || self.steps < AVERAGE_EVERY {
            let share = (AVERAGE_RATE).max(8.0 * AVERAGE_EVERY as f32 / self.steps as f32).min(1.0);
            for (means, weights) in zip(self.mean.weights_mut(), self.learning.weights_mut()) {
                decay_and_average(weights, means, 1.0 - rate * 0.02, share);
            }
        }
        if self.steps.is_multiple_of(CENTRE_EVERY) {
            self.follow_centres(point);
        }
    }

    fn save(&self, section: Section, out: &mut SectionWriter) {
        out.put(section, self);
        out.put(CENTRES, &self.centres);
    }

    fn restore_rest(&mut self, stored: &mut SectionReader) -> Result<(), RestoreError> {
        self.centres = stored.take_optional(CENTRES)?.unwrap_or_default();
        Ok(())
    }

    fn publish(&self, section: Section, vocabulary: &Vocabulary, out: &mut SectionWriter) {
        let mut mean =
            Network { categories: vec![0.0; self.mean.categories.len()], ..self.mean.clone() };
        for (field, known) in vocabulary.categories.iter().enumerate() {
            for row in (0..known.values.len()).map(|value| shared_row(field, value)) {
                rows_mut(&mut mean.categories)[row] = rows(&self.mean.categories)[row];
            }
        }
        out.put(section, &Self { steps: self.steps, mean, ..Self::default() });
        out.put(CENTRES, &self.centres);
    }

    fn is_valid(&self, width: Width, labels: usize) -> bool {
        let Network { numbers, categories, outputs } = &self.mean;
        [numbers, categories, outputs].map(|weights| rows(weights).len())
            == [1 + width.numbers, width.categories.min(1) * SHARED_ROWS, labels]
    }
}
