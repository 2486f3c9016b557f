//! Scores a table for the private pick, by how far its true counts lie from the model's.
//!
//! Only [`measure`](super::measure) calls this. A score is a whole number, and moving one record to
//! another cell changes it by at most 2 [`UNIT`]: each count enters through one absolute value,
//! with a whole weight of at most `UNIT` that does not depend on the counts.

/// Scores are counted in units of 1/`UNIT` records.
pub const UNIT: i64 = 16;
/// A score discounts the error that chance would cause in each cell. This is the weight of the
/// noise's variance in that discount. A higher weight favours tables with fewer cells.
const NOISE_WEIGHT: f32 = 0.1;

/// One window's true and expected counts, by cell.
pub struct Counted {
    pub counts: Vec<i64>,
    pub expected: Vec<f32>,
}

pub fn units(records: f32) -> i64 {
    (records * UNIT as f32) as i64
}

/// The error in a cell that is due to chance, or would be lost in noise of this variance.
fn allowance(expected: f32, noise: f32) -> i64 {
    units((0.64 * expected + NOISE_WEIGHT * noise).sqrt().min(expected * 2.0))
}

pub fn of_one(Counted { counts, expected }: Counted, noise: f32) -> i64 {
    let cell =
        |(count, mean): (i64, f32)| (count * UNIT - units(mean)).abs() - allowance(mean, noise);
    counts.into_iter().zip(expected).map(cell).sum()
}

/// The score of a table with `width` columns under two labels. An error in how they differ counts
/// twice as much as one that they share. In each row, the label with more records is scaled down to
/// the other's number.
pub fn of_two(windows: [Counted; 2], width: usize, noise: f32) -> i64 {
    let (mut apart, mut shared) = (0, 0);
    for start in (0..windows[0].counts.len()).step_by(width) {
        let cells = start..start + width;
        let sizes =
            windows.each_ref().map(|it| it.expected[cells.clone()].iter().sum::<f32>() + 1.0);
        let weights = [sizes[1] / sizes[0], sizes[0] / sizes[1]].map(|ratio| ratio.min(1.0));
        let [first, second] = weights.map(|weight| weight * weight);
        for at in cells {
            let [one, other] = [0, 1].map(|nth| {
                let (Counted { counts, expected }, weight) = (&windows[nth], units(weights[nth]));
                counts[at] * weight - (weight as f32 * expected[at]) as i64
            });
            let chance = first * windows[0].expected[at] + second * windows[1].expected[at];
            let allowed = allowance(chance, (first + second) * noise);
            apart += (one - other).abs() - allowed;
            shared += (one + other).abs() - allowed;
        }
    }
    apart.max(shared.div_euclid(2))
}
