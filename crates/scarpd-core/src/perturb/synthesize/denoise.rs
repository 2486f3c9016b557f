//! Estimates how far the model is off in a table, from noisy counts.
//!
//! The residuals are scaled to equal noise and split into cosine waves along each ordered axis (a
//! discrete cosine transform). Each wave is then shrunk by how much of it is likely to be signal,
//! under the spectra that explain all the waves best. So a table that shows only noise barely
//! changes the model, and a clear error is corrected at once.

use std::f32::consts::PI;

/// The exponents that are tried for how fast the signal's power falls with frequency. At 0,
/// neighbouring cells are uncorrelated.
const DECAYS: [f32; 3] = [0.0, 1.0, 2.0];
/// The signal-to-noise ratios tried for the lowest frequency are `SIGNAL_STEPS` values, which start
/// at `MIN_SIGNAL` and double each time.
const MIN_SIGNAL: f32 = 0.5;
const SIGNAL_STEPS: i32 = 14;
/// The prior odds of pure noise against each candidate signal spectrum.
const NO_SIGNAL_ODDS: f32 = 10.0;

pub struct Residuals<'a> {
    pub noisy: &'a [f32],
    pub expected: &'a [f32],
    /// The table's number of layers, of rows in each layer, and of columns.
    pub shape: [usize; 3],
    pub is_ordered: [bool; 3],
    /// The variance of the noise in each count.
    pub variance: f32,
    /// Each count's variance, as a share of what that noise and chance would give it.
    pub parts: &'a [f32],
}

impl Residuals<'_> {
    /// The factor by which each expected count should change.
    pub fn factors(&self) -> Vec<f32> {
        let (sigma, mut residuals) = (self.variance.sqrt(), self.centred());
        let deviation =
            |cell: usize| ((self.expected[cell] + self.variance) * self.parts[cell]).sqrt();
        let mut waves: Vec<f32> =
            residuals.iter().enumerate().map(|(at, it)| it / deviation(at)).collect();
        self.transform(&mut waves, false);
        self.shrink(&mut waves);
        self.transform(&mut waves, true);
        for (cell, (residual, &expected)) in residuals.iter_mut().zip(self.expected).enumerate() {
            // Growth is capped, so that noise alone cannot fill a cell that the model expects to be
            // nearly empty.
            let most = GROWTH * expected + (*residual - SURE * sigma).max(0.0);
            let change = (waves[cell] * deviation(cell)).min(most);
            *residual = (1.0 + change / expected.max(1e-3)).max(MIN_FACTOR);
        }
        residuals
    }

    /// A row's total says nothing about the field, so each row of residuals is made to sum to 0.
    fn centred(&self) -> Vec<f32> {
        let pairs = self.noisy.iter().zip(self.expected);
        let mut residuals: Vec<f32> = pairs.map(|(&noisy, expected)| noisy - expected).collect();
        let width = self.shape[2];
        for (row, expected) in residuals.chunks_mut(width).zip(self.expected.chunks(width)) {
            let excess = row.iter().sum::<f32>()
                / (expected.iter().sum::<f32>() + self.variance * width as f32);
            row.iter_mut()
                .zip(expected)
                .for_each(|(it, mean)| *it -= excess * (mean + self.variance));
        }
        residuals
    }

    fn strides(&self) -> [usize; 3] {
        [self.shape[1] * self.shape[2], self.shape[2], 1]
    }

    /// The orthonormal cosine transform along each ordered axis, or its inverse.
    fn transform(&self, values: &mut [f32], is_inverse: bool) {
        for (axis, (length, stride)) in self.shape.into_iter().zip(self.strides()).enumerate() {
            if !self.is_ordered[axis] {
                continue;
            }
            let cosines: Vec<f32> = (0..4 * length)
                .map(|step| libm::cosf(PI * step as f32 / (2 * length) as f32))
                .collect();
            let basis = |wave: usize, at: usize| {
                let norm = if wave == 0 { 1.0 } else { 2.0 } / length as f32;
                norm.sqrt() * cosines[wave * (2 * at + 1) % cosines.len()]
            };
            for start in (0..values.len()).filter(|cell| (cell / stride).is_multiple_of(length)) {
                let line: Vec<f32> = (0..length).map(|at| values[start + at * stride]).collect();
                for to in 0..length {
                    let term = |(from, value): (usize, &f32)| {
                        value * if is_inverse { basis(from, to) } else { basis(to, from) }
                    };
                    values[start + to * stride] = line.iter().enumerate().map(term).sum();
                }
            }
        }
    }

    /// Replaces each cosine coefficient with its posterior mean, averaged over a grid of candidate
    /// signal spectra.
    fn shrink(&self, waves: &mut [f32]) {
        let width = self.shape[2];
        let frequency = |cell: usize| -> f32 {
            let wave = |axis: usize| (cell / self.strides()[axis] % self.shape[axis]).max(1) as f32;
            (0..3).filter(|&axis| self.is_ordered[axis]).map(wave).product()
        };
        // Centring has removed each row's constant component, so that is left out of the
        // likelihood.
        let counts = |cell: &usize| !self.is_ordered[2] || !cell.is_multiple_of(width);
        let mut spectra = Vec::new();
        let min_signal = MIN_SIGNAL;
        for decay in DECAYS {
            let shape: Vec<f32> =
                (0..waves.len()).map(|at| libm::powf(frequency(at), -decay)).collect();
            for step in 0..SIGNAL_STEPS {
                let signal: Vec<f32> =
                    shape.iter().map(|it| it * min_signal * (1 << step) as f32).collect();
                let cost = |at: usize| {
                    libm::logf(1.0 + signal[at]) + waves[at] * waves[at] / (1.0 + signal[at])
                };
                spectra.push(((0..waves.len()).filter(counts).map(cost).sum::<f32>(), signal));
            }
        }
        let silent: f32 = (0..waves.len()).filter(counts).map(|at| waves[at] * waves[at]).sum();
        spectra.push((silent - 2.0 * libm::logf(NO_SIGNAL_ODDS), vec![0.0; waves.len()]));
        let least = spectra.iter().map(|(cost, _)| *cost).fold(f32::MAX, f32::min);
        let (mut kept, mut total) = (vec![0.0; waves.len()], 0.0);
        for (cost, signal) in spectra {
            let likelihood = libm::expf((least - cost) / 2.0);
            kept.iter_mut()
                .zip(signal)
                .for_each(|(kept, it)| *kept += likelihood * it / (1.0 + it));
            total += likelihood;
        }
        waves.iter_mut().zip(kept).for_each(|(wave, kept)| *wave *= kept / total);
    }
}

/// A cell grows by at most `GROWTH` times its expected count, plus the part of its residual that
/// exceeds `SURE` standard deviations of the noise.
const GROWTH: f32 = 2.0;
const SURE: f32 = 2.0;
/// The smallest factor by which one correction may multiply a cell.
const MIN_FACTOR: f32 = 0.1;
