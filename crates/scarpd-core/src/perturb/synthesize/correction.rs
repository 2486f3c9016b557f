//! Compares a measured table with the model, and finds the factors that correct the model.
//!
//! Two labels may have been counted in the same table. An error that they share says nothing about
//! the label, but a learner would take it for a signal if only one of them were corrected. So both
//! are corrected for what they share, and then each for what clearly sets it apart.

use super::cells::{Context, Grid};
use super::denoise::Residuals;
use super::distribution::Distribution;
use super::linear::add_scaled;
use super::tilt;

/// Labels are counted together after a drift, when they are likely to differ. So the variance of
/// their difference is understated by this factor.
const CONTRAST_VARIANCE: f32 = 0.7;

/// Noisy counts by cell, beside the model's counts by (context bin, field bin).
#[derive(Clone)]
pub struct Comparison<'a> {
    pub grid: &'a Grid,
    pub counts: Vec<f32>,
    pub expected: Vec<f32>,
    /// The variance of the noise in each count.
    pub variance: f32,
}

/// Factors for each (context bin, field bin) of one table.
pub struct Correction {
    /// For the error that the measured labels share.
    pub shared: Vec<f32>,
    /// For each measured label: its own factors, and the share of its records that both kinds of
    /// factor move to other cells.
    pub own: Vec<(Vec<f32>, f32)>,
}

impl Distribution {
    /// `measured` has one grid's counts under one label, or under each of two.
    pub fn correction(&self, measured: &[Comparison]) -> Correction {
        let (mut all, grid) = (measured[0].clone(), measured[0].grid);
        for other in &measured[1..] {
            add_scaled(&mut all.counts, 1.0, &other.counts);
            add_scaled(&mut all.expected, 1.0, &other.expected);
            all.variance += other.variance;
        }
        let shared = self.factors(&all, &vec![1.0; all.counts.len()]);
        all.expected = corrected(grid, &all.expected, &shared);
        let own = |before: &Comparison| {
            let expected = corrected(grid, &before.expected, &shared);
            let factors = match measured.len() {
                1 => vec![1.0; shared.len()],
                _ => {
                    self.contrast(Comparison { expected: expected.clone(), ..before.clone() }, &all)
                }
            };
            let moved = self.moved(grid, &before.expected, &corrected(grid, &expected, &factors));
            (factors, moved)
        };
        let own = measured.iter().map(own).collect();
        Correction { shared, own }
    }

    /// The factors for the part of one label's error that is not its share of the error of `all`.
    fn contrast(&self, mut own: Comparison, all: &Comparison) -> Vec<f32> {
        let [cells, of_all] = [&own, all].map(|it| it.grid.sum(&it.expected));
        let mut parts = Vec::new();
        for (at, count) in own.counts.iter_mut().enumerate() {
            let share = ((cells[at] + 0.1) / (of_all[at] + 0.2)).min(1.0);
            *count -= share * (all.counts[at] - of_all[at]);
            let [its, others] =
                [cells[at], (of_all[at] - cells[at]).max(0.0)].map(|it| it + own.variance);
            parts.push(CONTRAST_VARIANCE * ((1.0 - share).powi(2) + share * share * others / its));
        }
        self.factors(&own, &parts)
    }

    /// `parts` has each count's variance, as a share of what the noise and chance would give it.
    fn factors(&self, comparison: &Comparison, parts: &[f32]) -> Vec<f32> {
        let Comparison { grid, counts, expected, variance } = comparison;
        let [first, second] = grid.context.columns();
        let is_ordered = [second, first, Some(grid.field)]
            .map(|column| column.is_some_and(|column| self.bins[column].is_ordered()));
        let mut factors = match (grid.context, is_ordered) {
            (Context::One(_), [_, true, true]) => tilt::factors(comparison),
            _ => vec![1.0; expected.len()],
        };
        let ([height, width], layers) = (grid.shape(), grid.layers as usize);
        let by_cell = Residuals {
            noisy: counts,
            expected: &grid.sum(&product(&factors, expected)),
            shape: [layers, height / layers, width],
            is_ordered,
            variance: *variance,
            parts,
        }
        .factors();
        for (factors, &row) in factors.chunks_mut(grid.columns.len()).zip(&grid.rows) {
            for (factor, &column) in factors.iter_mut().zip(&grid.columns) {
                *factor *= by_cell[row as usize * width + column as usize];
            }
        }
        factors
    }

    /// The share of the records that a correction moves to other cells. Finer bins than before often
    /// show a large error on a steady stream. So that this is not taken for drift, moves within one
    /// quarter of a row are allowed to cancel out.
    fn moved(&self, grid: &Grid, before: &[f32], after: &[f32]) -> f32 {
        let width = grid.shape()[1];
        let quarter = if self.bins[grid.field].is_ordered() { width.div_ceil(4) } else { 1 };
        let (before, mut moves) = (grid.sum(before), grid.sum(after));
        add_scaled(&mut moves, -1.0, &before);
        let parts = moves.chunks(width).flat_map(|row| row.chunks(quarter));
        let moved: f32 = parts.map(|part| part.iter().sum::<f32>().abs()).sum();
        moved / 2.0 / before.iter().sum::<f32>().max(1.0)
    }
}

fn product(one: &[f32], other: &[f32]) -> Vec<f32> {
    one.iter().zip(other).map(|(a, b)| a * b).collect()
}

/// The expected counts after a correction, which leaves each context bin its number of records.
fn corrected(grid: &Grid, expected: &[f32], factors: &[f32]) -> Vec<f32> {
    let (mut scaled, width) = (product(expected, factors), grid.columns.len());
    for (row, before) in scaled.chunks_mut(width).zip(expected.chunks(width)) {
        let factor = before.iter().sum::<f32>() / row.iter().sum::<f32>().max(1e-20);
        row.iter_mut().for_each(|count| *count *= factor);
    }
    scaled
}
