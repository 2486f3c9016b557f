//! Claim: a mean from here has epsilon-differential privacy for each value in it, against anyone
//! who lacks the key.
//!
//! The noise is exact discrete Laplace, after Canonne, Kamath and Steinke (2020): floating-point
//! noise leaks through its low bits. It is a keyed function of the window, so a replay repeats it
//! and cannot average it away.

use super::Secret;
use super::window::Window;
use crate::record::Field;

/// A range is mapped to the whole numbers from 0 to this, which is the sum's sensitivity.
const STEPS: u64 = 65_536;
/// Epsilon counts in millionths, rounded down.
const MILLION: u64 = 1_000_000;

pub struct Noise {
    millionths: u64,
    /// Each field's range, and a hasher that has taken all but the window.
    fields: Vec<([f64; 2], blake3::Hasher)>,
}

impl Noise {
    pub fn new(secret: &Secret, epsilon: f64, fields: &[Field], stream: &str) -> Self {
        let millionths = (epsilon * MILLION as f64) as u64;
        let fields = fields.iter().map(|field| {
            let range = field.range.expect("the settings' check asks for a range");
            let mut hasher = secret.noise_hasher();
            for text in [stream, &field.name] {
                hasher.update(&(text.len() as u64).to_le_bytes()).update(text.as_bytes());
            }
            for number in [millionths, range[0].to_bits(), range[1].to_bits()] {
                hasher.update(&number.to_le_bytes());
            }
            (range, hasher)
        });
        Self { millionths, fields: fields.collect() }
    }

    /// It can lie outside the range: clamping it would bias the means that survive.
    pub fn mean(&self, window: &Window, column: usize) -> f64 {
        let ([low, high], hasher) = &self.fields[column];
        let step = |x: f64| ((x.clamp(*low, *high) - low) / (high - low) * STEPS as f64).round();
        let steps = window.present(column).map(|value| step(value) as i64);
        let (sum, count) = steps.fold((0, 0), |(sum, count), step| (sum + step, count + 1));
        let mut hasher = hasher.clone();
        for number in [window.offsets[0], window.offsets[1], count, sum] {
            hasher.update(&number.to_le_bytes());
        }
        let noise = Bits::new(&hasher).laplace(STEPS * MILLION, self.millionths);
        low + (high - low) * ((sum + noise) as f64 / (count as f64 * STEPS as f64))
    }
}

struct Bits {
    source: blake3::OutputReader,
    block: [u8; 64],
    used: usize,
}

impl Bits {
    fn new(hasher: &blake3::Hasher) -> Self {
        Self { source: hasher.finalize_xof(), block: [0; 64], used: 8 }
    }

    fn word(&mut self) -> u64 {
        if self.used == 8 {
            self.source.fill(&mut self.block);
            self.used = 0;
        }
        self.used += 1;
        u64::from_le_bytes(self.block.as_chunks().0[self.used - 1])
    }

    /// Written out, since a library's next release may draw differently and so change a replay.
    fn below(&mut self, bound: u64) -> u64 {
        let unbiased = u64::MAX - u64::MAX % bound;
        loop {
            let word = self.word();
            if word < unbiased {
                return word % bound;
            }
        }
    }

    /// True with probability exp(-part / whole), for a part no larger than the whole.
    fn chance_of_exp(&mut self, part: u64, whole: u64) -> bool {
        let mut round = 1;
        while self.below(whole * round) < part {
            round += 1;
        }
        round % 2 == 1
    }

    /// k with probability in proportion to exp(-|k| / scale), where scale = over / under.
    fn laplace(&mut self, over: u64, under: u64) -> i64 {
        loop {
            let rest = self.below(over);
            if !self.chance_of_exp(rest, over) {
                continue;
            }
            let mut wholes = 0;
            while self.chance_of_exp(1, 1) {
                wholes += 1;
            }
            let size = ((rest + over * wholes) / under) as i64;
            match self.below(2) {
                0 => return size,
                // Zero has one sign only.
                _ if size > 0 => return -size,
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_noise_is_discrete_laplace() {
        const DRAWS: usize = 200_000;
        for (over, under) in [(1, 1), (5, 2), (2, 3)] {
            let mut bits = Bits::new(&Secret::new(b"a test").noise_hasher());
            let draws: Vec<i64> = (0..DRAWS).map(|_| bits.laplace(over, under)).collect();
            let ratio = (-(under as f64) / over as f64).exp();
            let chi_square: f64 = (-4_i32..=4)
                .map(|k| {
                    let expected =
                        DRAWS as f64 * (1.0 - ratio) / (1.0 + ratio) * ratio.powi(k.abs());
                    let seen = draws.iter().filter(|&&draw| draw == i64::from(k)).count() as f64;
                    (seen - expected).powi(2) / expected
                })
                .sum();
            // The 99.9th percentile at nine degrees of freedom.
            assert!(chi_square < 27.9, "scale {over}/{under}: {chi_square}");
        }
    }
}
