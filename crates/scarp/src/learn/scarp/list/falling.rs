//! A falling list, whose score is monotone in the fields that have a direction.
//!
//! Two things make it so. No rule has a bound that a record would cross as its score should rise,
//! so such a record can only move up the list. And the positive label's rate never rises from one
//! rule to the next.

use super::records::{Bits, Records};
use crate::learn::directions::Directions;
use crate::learn::region::Region;
use crate::learn::tally::first_best;
use crate::model::{LabelId, Rule};
use crate::record::Text;

/// A box's rate is pulled towards the overall rate as if by this many more records, so that a box
/// with few records left does not come early by luck.
const PRIOR_RECORDS: f64 = 20.0;

/// Opens the boxes, and orders them: next comes the box with the highest rate among the records that
/// no earlier box takes.
pub fn arrange(
    records: &Records,
    boxes: &[(u64, Region)],
    directions: &Directions,
) -> Vec<(u64, Region)> {
    let positive = directions.positive;
    let overall = records.totals[positive as usize] / records.weight();
    let opened = boxes.iter().map(|(id, region)| (*id, directions.opened(region)));
    let mut left: Vec<(Bits, _)> = opened.map(|it| (records.covered_by(&it.1), it)).collect();
    let (mut taken, mut arranged) = (records.none(), Vec::new());
    let fresh = |covered: u64, taken: u64| covered & !taken;
    loop {
        let rates = left.iter().map(|(covered, _)| {
            let (mut hits, mut all) = (PRIOR_RECORDS * overall, PRIOR_RECORDS);
            for record in covered.select(&taken, fresh).map(|at| &records.all[at]) {
                hits += f64::from(u32::from(record.label == positive) * record.weight);
                all += f64::from(record.weight);
            }
            hits / all
        });
        let Some(best) = first_best(rates.enumerate()) else { return arranged };
        let (covered, next) = left.remove(best);
        let newly: Vec<usize> = covered.select(&taken, fresh).collect();
        newly.iter().for_each(|&record| taken.flip(record));
        arranged.extend((!newly.is_empty()).then_some(next));
    }
}

/// Gives neighbouring rules their joint rate wherever the lower one has the higher rate. This is
/// isotonic regression, by pooling adjacent violators.
pub fn level_rates(rules: &mut [Rule], positive: LabelId, labels: &[Text]) {
    let positive = &labels[positive as usize];
    // Each pool has its rate, its share of the records, and its number of rules.
    let mut pools: Vec<(f64, f64, usize)> = Vec::new();
    for rule in &*rules {
        let mut pool =
            (rule.probability(positive, labels.len()), rule.share.unwrap_or(0.0) + 1e-9, 1);
        while let Some((rate, share, count)) = pools.pop_if(|above| above.0 < pool.0) {
            let both = share + pool.1;
            pool = ((rate * share + pool.0 * pool.1) / both, both, count + pool.2);
        }
        pools.push(pool);
    }
    let rates = pools.into_iter().flat_map(|(rate, _, count)| std::iter::repeat_n(rate, count));
    for (rule, rate) in rules.iter_mut().zip(rates) {
        // The other labels share the rest as they did before.
        let scale = (1.0 - rate) / (1.0 - rule.probability(positive, labels.len()));
        let stated = labels.iter().map(|label| match label == positive {
            true => (label.clone(), rate),
            false => (label.clone(), scale * rule.probability(label, labels.len())),
        });
        rule.probabilities = stated.filter(|(label, it)| *it > 0.0 || label == positive).collect();
        let likeliest = first_best(rule.probabilities.iter().map(|(label, &it)| (label, it)));
        let label = likeliest.unwrap_or(positive).clone();
        let confidence = rule.probabilities[&label];
        if label != rule.label {
            rule.support = (rule.support as f64 * confidence / rule.confidence) as u64;
        }
        (rule.label, rule.confidence) = (label, confidence);
    }
}
