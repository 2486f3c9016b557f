//! Exact samplers over a keyed hash, after Canonne, Kamath and Steinke (2020). They use whole numbers
//! only, since floating-point noise leaks through its low bits.

/// Epsilon is handled as a whole number of millionths, rounded down.
pub const MILLION: u64 = 1_000_000;

/// A stream of pseudorandom bits, derived from a hasher's input.
pub struct Bits {
    source: blake3::OutputReader,
    block: [u8; 64],
    used: usize,
}

impl Bits {
    pub fn new(hasher: &blake3::Hasher) -> Self {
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

    /// A uniform number in `[0, 1)`. It is for sampling from a model, never for privacy noise.
    pub fn fraction(&mut self) -> f32 {
        (self.word() >> 40) as f32 / (1 << 24) as f32
    }

    /// A uniform integer below `bound`. No library is used, since its next release might sample
    /// differently and so change a replay.
    pub fn below(&mut self, bound: u64) -> u64 {
        let unbiased = u64::MAX - u64::MAX % bound;
        loop {
            let word = self.word();
            if word < unbiased {
                return word % bound;
            }
        }
    }

    /// True with probability exp(-part / whole). `part` must not exceed `whole`.
    fn chance_of_exp(&mut self, part: u64, whole: u64) -> bool {
        let mut round = 1;
        while self.below(whole * round) < part {
            round += 1;
        }
        round % 2 == 1
    }

    /// Picks an index of `scores` at random. A candidate is accepted with probability exp((score -
    /// best) / scale), where `scale = over / under`. This is permute-and-flip (McKenna and
    /// Sheldon, 2020). If one record moves no score by more than s, the pick has
    /// epsilon-differential privacy with epsilon = 2s / scale.
    pub fn pick(&mut self, scores: &[i64], over: u64, under: u64) -> usize {
        let best = scores.iter().copied().max().unwrap_or(0);
        let mut untried: Vec<usize> = (0..scores.len()).collect();
        loop {
            let place = untried.swap_remove(self.below(untried.len() as u64) as usize);
            let gap = u128::from(best.abs_diff(scores[place])) * u128::from(under);
            let (wholes, rest) = (gap / u128::from(over), (gap % u128::from(over)) as u64);
            if (0..wholes).all(|_| self.chance_of_exp(1, 1)) && self.chance_of_exp(rest, over) {
                return place;
            }
        }
    }

    /// A whole number k from 0 up, with probability proportional to exp(-k / scale), where scale =
    /// over / under.
    fn geometric(&mut self, over: u64, under: u64) -> u64 {
        let rest = loop {
            let rest = self.below(over);
            if self.chance_of_exp(rest, over) {
                break rest;
            }
        };
        let mut wholes = 0;
        while self.chance_of_exp(1, 1) {
            wholes += 1;
        }
        (rest + over * wholes) / under
    }

    /// Discrete Laplace noise: an integer k with probability proportional to exp(-|k| / scale),
    /// where scale = over / under.
    pub fn laplace(&mut self, over: u64, under: u64) -> i64 {
        loop {
            let size = self.geometric(over, under) as i64;
            match self.below(2) {
                0 => return size,
                // Negative zero is rejected, or zero would be twice as likely as it should be.
                _ if size > 0 => return -size,
                _ => {}
            }
        }
    }

    /// Noise for `count` numbers at once. If each of them moves by at most s, the probability of any
    /// result changes by a factor of at most exp(s / scale), where scale = over / under. This is
    /// the K-norm mechanism of Hardt and Talwar (2010) for a cube, in whole numbers.
    ///
    /// Box r has r + 1, ..., r + `count` integers along its axes, centred on 0, so it lies within
    /// box r + 1. A sum of `count` + 1 geometric numbers is r with a probability proportional to that
    /// box's size times exp(-r / 2 scale), and the noise is uniform in the box. So a point's
    /// probability is proportional to exp(-r / 2 scale) for the least box r that holds it, and
    /// moving the point by s along every axis changes that r by at most 2s.
    pub fn cube(&mut self, count: usize, over: u64, under: u64) -> Vec<i64> {
        let size: u64 = (0..=count).map(|_| self.geometric(2 * over, under)).sum();
        let widths = size + 1..=size + count as u64;
        widths.map(|width| self.below(width) as i64 - (width / 2) as i64).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_noise_is_discrete_laplace() {
        const DRAWS: usize = 200_000;
        for (over, under) in [(1, 1), (5, 2), (2, 3)] {
            let mut bits = Bits::new(&blake3::Hasher::new());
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

    #[test]
    fn the_noise_for_a_cube_thins_out_with_the_least_box_that_holds_it() {
        const DRAWS: usize = 100_000;
        let mut bits = Bits::new(&blake3::Hasher::new());
        let mut seen = std::collections::BTreeMap::<Vec<i64>, f64>::new();
        (0..DRAWS).for_each(|_| *seen.entry(bits.cube(2, 1, 1)).or_default() += 1.0);
        // An axis needs this many integers to hold a value, and box r has r + 1 and r + 2.
        let width = |value: i64| if value < 0 { -2 * value } else { 2 * value + 1 };
        let weight = |x, y| (-((width(x) - 1).max(width(y) - 2).max(0) as f64) / 2.0).exp();
        let square =
            |reach: i64| (-reach..=reach).flat_map(move |x| (-reach..=reach).map(move |y| (x, y)));
        let total: f64 = square(40).map(|(x, y)| weight(x, y)).sum();
        let misfit = |(x, y)| {
            let expected = DRAWS as f64 * weight(x, y) / total;
            (seen[&vec![x, y]] - expected).powi(2) / expected
        };
        // The 99.9th percentile at 49 degrees of freedom.
        let chi_square: f64 = square(3).map(misfit).sum();
        assert!(chi_square < 85.4, "{chi_square}");
    }

    #[test]
    fn the_lower_of_two_scores_is_picked_half_as_often_as_its_flip_comes_up() {
        let mut bits = Bits::new(&blake3::Hasher::new());
        let lower = (0..100_000).filter(|_| bits.pick(&[7, 2], 10, 3) == 1).count();
        assert!((lower as f64 / 100_000.0 - (-1.5_f64).exp() / 2.0).abs() < 0.003, "{lower}");
    }
}
