//! Estimates the monotonic trend between a numeric field and another ordered column, beyond what
//! the model already has. This trend is called the tilt.
//!
//! One coefficient, as in a Gaussian copula, needs far fewer records than a table of free cells. It
//! can also tie two fields more closely than the cells are wide, which is needed when one field is
//! nearly a copy of the other.

use super::correction::Comparison;
use super::marginal::positions;

/// The trend strengths that are tried, with either sign. They apply to the logits of the bins'
/// quantiles.
const COEFFICIENTS: [f32; 7] = [0.03, 0.07, 0.15, 0.3, 0.7, 1.8, 5.0];
/// The prior odds of no trend against each of the `COEFFICIENTS`.
const NO_TILT_ODDS: f32 = 10.0;
const SCALING_ROUNDS: usize = 6;

/// A factor for each (context bin, field bin) that adds the estimated trend to the model's
/// `expected` counts. The factors preserve the row and column totals.
pub fn factors(measured: &Comparison) -> Vec<f32> {
    let expected = &measured.expected;
    let tilt = Tilt::new(expected, measured.grid.columns.len());
    let cost = |coefficient: f32| {
        let tilted =
            Vec::from_iter(tilt.factors(coefficient).iter().zip(expected).map(|(a, b)| a * b));
        let cells = measured.grid.sum(&tilted).into_iter().zip(&measured.counts);
        let error = |(mean, &count): (f32, &f32)| {
            (count - mean).powi(2) / (measured.variance + (mean + count.max(0.0)) / 2.0)
        };
        cells.map(error).sum::<f32>()
    };
    let untilted = cost(0.0);
    let mut costs = vec![(0.0, untilted - 2.0 * libm::logf(NO_TILT_ODDS))];
    for sign in [1.0, -1.0] {
        let tried = COEFFICIENTS.iter().map(|size| (sign * size, cost(sign * size)));
        costs.extend(tried.take_while(|(_, cost)| *cost < untilted + 6.0));
    }
    let least = costs.iter().map(|(_, cost)| *cost).fold(f32::MAX, f32::min);
    let likelihood = |cost: f32| libm::expf((least - cost) / 2.0);
    let total: f32 = costs.iter().map(|&(_, cost)| likelihood(cost)).sum();
    tilt.factors(costs.iter().map(|&(it, cost)| it * likelihood(cost)).sum::<f32>() / total)
}

struct Tilt<'a> {
    expected: &'a [f32],
    /// The row totals and the column totals of `expected`.
    totals: [Vec<f32>; 2],
    positions: [Vec<f32>; 2],
}

impl<'a> Tilt<'a> {
    fn new(expected: &'a [f32], width: usize) -> Self {
        let rows = Vec::from_iter(expected.chunks(width).map(|row| row.iter().sum()));
        let columns =
            Vec::from_iter((0..width).map(|at| expected.iter().skip(at).step_by(width).sum()));
        Self {
            expected,
            positions: [positions(&rows), positions(&columns)],
            totals: [rows, columns],
        }
    }

    fn factors(&self, coefficient: f32) -> Vec<f32> {
        let ([rows, columns], width) = (&self.totals, self.totals[1].len());
        let mut factors = vec![1.0; self.expected.len()];
        for (factors, row) in factors.chunks_mut(width).zip(&self.positions[0]) {
            for (factor, column) in factors.iter_mut().zip(&self.positions[1]) {
                let distance = column - coefficient.signum() * row;
                *factor = libm::expf(-coefficient.abs() * distance * distance / 2.0).max(1e-4);
            }
        }
        // Iterative proportional fitting restores the row and column totals of `expected`.
        let (mut sums, least) = (vec![0.0; width], 1e-6);
        for round in 0..SCALING_ROUNDS {
            let by_column = Vec::from_iter(columns.iter().zip(&sums).map(|(total, sum)| {
                if round == 0 { 1.0 } else { (total + least) / (sum + least) }
            }));
            sums.fill(0.0);
            for ((factors, expected), total) in
                factors.chunks_mut(width).zip(self.expected.chunks(width)).zip(rows)
            {
                factors.iter_mut().zip(&by_column).for_each(|(factor, by)| *factor *= by);
                let sum: f32 = factors.iter().zip(expected).map(|(a, b)| a * b).sum();
                for ((factor, expected), column) in factors.iter_mut().zip(expected).zip(&mut sums)
                {
                    *factor *= (total + least) / (sum + least);
                    *column += *factor * expected;
                }
            }
        }
        factors
    }
}
