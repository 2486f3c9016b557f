//! Tells whether an id stands for a person, whose records repeat the same sensitive values.

use super::{Column, dealt};

/// The fewest distinct persons that `synthesize` can learn from, as it measures each person once.
pub const MIN_PERSONS: usize = 100;
/// With fewer repeated ids than this, the similarity of their records could be chance.
const MIN_REPEATS: usize = 10;
/// An id stands for a person if its records differ by under this share of what any two records do.
const ALIKE: f64 = 0.25;

/// Whether the records that share an id are much more alike in `sensitive` than any two records.
pub fn is_constant_within(ids: &Column, sensitive: &Column) -> bool {
    let values = if sensitive.is_category { sensitive.values.clone() } else { sensitive.ranks() };
    let distance = |a: usize, b: usize| match sensitive.is_category {
        true => f64::from(values[a] != values[b]),
        false => (values[a] - values[b]).powi(2),
    };
    let (mut within, mut repeats, mut repeating) = (0.0, 0, Vec::new());
    for mut rows in ids.groups() {
        rows.retain(|&row| !values[row].is_nan());
        // Records far apart are compared, as neighbours are alike in any slow series.
        let later = rows.iter().skip(rows.len().div_ceil(2));
        for (&a, &b) in rows.iter().zip(later) {
            (within, repeats) = (within + distance(a, b), repeats + 1);
        }
        repeating.extend(rows);
    }
    let count = repeating.len();
    // The deal pairs each row with an unrelated one.
    let far = |nth: usize| repeating[(dealt(nth as f64) * count as f64) as usize];
    let between =
        (0..count).map(|nth| distance(repeating[nth], far(nth))).sum::<f64>() / count as f64;
    // A categorical column that nearly always has one value differs in too few pairs to be
    // evidence.
    let is_telling = !sensitive.is_category || between * repeats as f64 >= MIN_REPEATS as f64;
    repeats >= MIN_REPEATS && is_telling && within / (repeats as f64) < ALIKE * between
}
