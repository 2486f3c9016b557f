//! The arithmetic that the experts share. Each sum adds in a fixed order, so every machine gets
//! the same result.

use std::iter::zip;

const LANES: usize = 8;

/// The dot product. It keeps several partial sums, so that the compiler can use vector
/// instructions.
#[inline]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (a, b) in zip(a, b) {
        for lane in 0..LANES {
            sums[lane] += a[lane] * b[lane];
        }
    }
    // Hide how the lanes are added up, or the compiler vectorises only two lanes of the eight.
    let sums = std::hint::black_box(sums);
    let halves: [f32; 4] = std::array::from_fn(|lane| sums[lane] + sums[lane + 4]);
    let rest: f32 = zip(a_rest, b_rest).map(|(a, b)| a * b).sum();
    (halves[0] + halves[2]) + (halves[1] + halves[3]) + rest
}

#[inline]
pub fn add_scaled(sums: &mut [f32], factor: f32, values: &[f32]) {
    zip(sums, values).for_each(|(sum, value)| *sum += factor * value);
}

/// Turns scores into probabilities.
pub fn softmax(scores: &mut [f32]) {
    let highest = scores.iter().copied().fold(f32::MIN, f32::max);
    scores.iter_mut().for_each(|score| *score = exp(*score - highest));
    let total: f32 = scores.iter().sum();
    scores.iter_mut().for_each(|score| *score /= total);
}

/// A fast `e^power` for powers up to 0. It is good to about three digits, and never below 1e-7.
#[inline]
pub fn exp(power: f32) -> f32 {
    let small = if power > -16.0 { power / 32.0 } else { -0.5 };
    let mut value = 1.0 + small * (1.0 + small * (0.5 + small * (1.0 / 6.0 + small / 24.0)));
    for _ in 0..5 {
        value *= value;
    }
    value
}

/// A fast natural logarithm of a positive number, good to within 0.005.
#[inline]
pub fn ln(value: f32) -> f32 {
    let exponent = (value.to_bits() >> 23) as i32 - 127;
    let rest = f32::from_bits(value.to_bits() & 0x007f_ffff | 0x3f80_0000) - 1.0;
    (exponent as f32 + rest + 0.346 * rest * (1.0 - rest)) * std::f32::consts::LN_2
}

/// Hashes `seed`. The hash is used in place of a random number, so that learning is deterministic.
pub fn scatter(seed: u64) -> u32 {
    let mixed = seed.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ (mixed >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) as u32
}

/// A weight trained as in RMSProp: its steps shrink as its recent squared gradients grow.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct Weight {
    pub value: f32,
    pub squares: f32,
}

impl Weight {
    pub fn new(value: f32) -> Self {
        Self { value, squares: 0.0 }
    }

    /// `keep` is the share of the past gradients that still counts after this step.
    #[inline]
    pub fn step(&mut self, gradient: f32, rate: f32, keep: f32) {
        // The small constant stops the sum from decaying into subnormal floats, which are slow.
        self.squares = keep * self.squares + gradient * gradient + 1e-12;
        self.value += rate * gradient / (self.squares + 1.0).sqrt();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_functions_stay_close_to_the_exact_ones() {
        for step in 0..1000 {
            let power = step as f32 / -100.0;
            assert!((exp(power) / power.exp() - 1.0).abs() < 2e-3, "{power}");
            assert!((ln(power.exp()) - power).abs() < 6e-3, "{power}");
        }
    }
}
