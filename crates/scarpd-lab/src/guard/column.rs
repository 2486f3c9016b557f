//! One column of a sample, as numbers.

use std::hash::Hash;

use foldhash::HashMap;

/// One column of the sample. It may hold raw values, so it does not implement `Debug`.
#[derive(Clone)]
pub struct Column {
    /// The value in each row, or NaN if it is missing. Categorical values are numbered from 0 in
    /// order of appearance.
    pub values: Vec<f64>,
    pub is_category: bool,
}

impl Column {
    pub fn of_numbers(values: impl IntoIterator<Item = f64>) -> Self {
        Self { values: values.into_iter().collect(), is_category: false }
    }

    pub fn of_categories<T: Hash + Eq>(values: impl IntoIterator<Item = Option<T>>) -> Self {
        let mut codes = HashMap::default();
        let code = |value: Option<T>| {
            let next = codes.len() as f64;
            value.map_or(f64::NAN, |value| *codes.entry(value).or_insert(next))
        };
        Self { values: values.into_iter().map(code).collect(), is_category: true }
    }

    /// The rows that have a value, in groups of equal values, from the lowest up.
    pub fn groups(&self) -> Vec<Vec<usize>> {
        let mut rows =
            Vec::from_iter((0..self.values.len()).filter(|&row| !self.values[row].is_nan()));
        rows.sort_by(|&a, &b| self.values[a].total_cmp(&self.values[b]));
        rows.chunk_by(|&a, &b| self.values[a] == self.values[b]).map(<[usize]>::to_vec).collect()
    }

    /// Each value's rank. Equal values share the middle one of their ranks.
    pub fn ranks(&self) -> Vec<f64> {
        let (mut ranks, mut below) = (vec![f64::NAN; self.values.len()], 0.0);
        for group in self.groups() {
            group.iter().for_each(|&row| ranks[row] = below + group.len() as f64 / 2.0);
            below += group.len() as f64;
        }
        ranks
    }
}

/// The values with a mean of 0 and a sum of squares of 1, and 0 for those that are not finite. The
/// [`dot`] product of two such lists is their correlation.
pub fn normalized(values: impl Iterator<Item = f64> + Clone) -> Vec<f64> {
    let finite = || values.clone().filter(|value| value.is_finite());
    let mean = finite().sum::<f64>() / finite().count().max(1) as f64;
    let norm = finite().map(|value| (value - mean).powi(2)).sum::<f64>().sqrt();
    values
        .map(|value| if value.is_finite() && norm > 0.0 { (value - mean) / norm } else { 0.0 })
        .collect()
}

pub fn dot(one: &[f64], other: &[f64]) -> f64 {
    one.iter().zip(other).map(|(a, b)| a * b).sum()
}

/// The place of the `nth` item in a deal from 0 to 1. Multiples of the golden ratio spread evenly,
/// and line up with no period in the data.
pub fn dealt(nth: f64) -> f64 {
    (nth * 0.618_033_988_75).fract()
}
