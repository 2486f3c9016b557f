//! Finds what would reveal a sensitive field even though its values are replaced: another column, a
//! pair of columns, an id that links one person's records, or the order of the rows.
//!
//! These checks read raw values. Their choices count as settings, which are outside the privacy
//! claim.

mod column;
mod order;
mod pairs;
mod person;
mod predict;

pub use column::Column;
pub(crate) use column::{dealt, dot, normalized};
pub use order::OrderWatch;
pub use pairs::best_combination;
pub use person::{MIN_PERSONS, is_constant_within};

use predict::{Cells, Ranked, Target};

/// A column is hidden if it predicts a sensitive one with at least this R², or saves this share of
/// the errors of guessing the commonest value.
const REVEALING: f64 = 0.9;

/// A column that must be hidden because it reveals a sensitive one.
#[derive(Debug, PartialEq)]
pub struct Revealing {
    /// `column` and `sensitive` are indexes into the list of columns.
    pub column: usize,
    pub sensitive: usize,
    /// A second column, if `column` reveals the field only together with it. The partner can stay
    /// public.
    pub partner: Option<usize>,
}

/// Predicts each of the `sensitive` columns from each of the `open` ones, and from each pair of
/// them. Columns in `kept` are published whatever they reveal, but count as partners. Predictions
/// are scored on rows that they were not fitted to, and on other persons if those are known.
pub fn revealing_columns(
    columns: &[Column],
    sensitive: &[usize],
    (open, kept): (&[usize], &[usize]),
    persons: Option<&Column>,
) -> Vec<Revealing> {
    let rows = columns.first().map_or(0, |column| column.values.len());
    let is_held_out = |row: usize| {
        let group =
            persons.map(|it| it.values[row]).filter(|it| !it.is_nan()).unwrap_or(row as f64);
        dealt(group) < 0.4
    };
    let held_out = Vec::from_iter((0..rows).map(is_held_out));
    let targets = Vec::from_iter(sensitive.iter().map(|&at| Target::new(&columns[at], &held_out)));
    let ranked = Vec::from_iter(sensitive.iter().map(|&at| Ranked::new(&columns[at])));
    let mut public = [open, kept].concat();
    let mut alone = vec![vec![0.0; sensitive.len()]; columns.len()];
    for &at in &public {
        let (cells, own) = (Cells::fine(&columns[at]), Ranked::new(&columns[at]));
        let score = |(target, ranked): (&Target, &Ranked)| target.score(&cells).max(own.r2(ranked));
        alone[at] = targets.iter().zip(&ranked).map(score).collect();
    }
    let mut found = Vec::new();
    for (nth, &sensitive) in sensitive.iter().enumerate() {
        for &column in open.iter().filter(|&&at| alone[at][nth] >= REVEALING) {
            if public.contains(&column) {
                found.push(Revealing { column, sensitive, partner: None });
                public.retain(|&at| at != column);
            }
        }
    }
    for (nth, (target, &sensitive)) in targets.iter().zip(sensitive).enumerate() {
        // Skip the kept columns that reveal the field alone: every pair with one of them would too.
        let mut ranked =
            Vec::from_iter(public.iter().copied().filter(|&at| alone[at][nth] < REVEALING));
        ranked.sort_by(|&a, &b| alone[b][nth].total_cmp(&alone[a][nth]));
        for [first, second] in
            pairs::revealing(columns, &ranked, (&columns[sensitive], target), targets.len())
        {
            // Hide the column that reveals more alone: of a loan and its ratio to the salary, the
            // ratio.
            let (column, partner) =
                if open.contains(&first) { (first, second) } else { (second, first) };
            if open.contains(&column) && public.contains(&column) && public.contains(&partner) {
                found.push(Revealing { column, sensitive, partner: Some(partner) });
                public.retain(|&at| at != column);
            }
        }
    }
    found
}

#[cfg(test)]
mod tests;
