//! A list of rules while it is edited: which rule answers each record, and what an edit would cost.

use std::collections::BTreeMap;

use super::records::{Bits, Counted, Records};
use crate::learn::directions::Directions;
use crate::learn::region::Region;
use crate::learn::scarp::distil::entropy;
use crate::learn::vocabulary::MISSING;

/// The loss charged for each wrong answer, on top of the log loss.
const ERROR_PRICE: f64 = 2.0;
/// If the rules make under this share of the errors of always predicting the commonest label, their
/// labels matter more than their probabilities, so the log loss gets less weight.
const POLICY_ERRORS: f64 = 0.36;

/// The weight of the records that do not have the commonest label.
fn errors(sums: &[f64]) -> f64 {
    sums.iter().sum::<f64>() - sums.iter().copied().fold(0.0, f64::max)
}

pub struct Entry {
    pub id: u64,
    pub region: Region,
    covered: Bits,
    /// The covered records that no earlier rule takes.
    pub answered: Bits,
    /// The total weight of the answered records, by label.
    pub sums: Vec<f64>,
}

impl Entry {
    pub fn weight(&self) -> f64 {
        self.sums.iter().sum()
    }
}

pub struct Draft<'r> {
    pub records: &'r Records<'r>,
    /// A rule's index here is its *key*, which stays the same when rules are moved or removed.
    pub entries: Vec<Entry>,
    /// The keys of the rules in the list, from the top. The last rule has no conditions.
    pub order: Vec<usize>,
    /// For each record, the key of the rule that answers it.
    owners: Vec<usize>,
    /// The weight of the log loss in the total loss, from 0 to 1.
    rate_weight: f64,
    /// With directions, the list must be a [falling](super::falling) one.
    pub directions: Option<&'r Directions>,
}

/// A change to the list, worked out and not yet made.
pub struct Edit {
    /// How much it raises the loss. It is negative for an improvement.
    pub cost: f64,
    order: Vec<usize>,
    regions: Vec<(usize, Region, Bits)>,
    /// Each record that another rule would answer, and that rule's key.
    moves: Vec<(usize, usize)>,
    /// By key: the new sums of the rules that would gain or lose records.
    sums: Vec<Option<Vec<f64>>>,
}

impl<'r> Draft<'r> {
    /// Lists these boxes with their ids, and after them a rule for the records that none covers.
    /// `answers_alone` says that no expert will refine the list's rates.
    pub fn new(
        records: &'r Records,
        boxes: Vec<(u64, Region)>,
        last_id: u64,
        answers_alone: bool,
        directions: Option<&'r Directions>,
    ) -> Self {
        let (mut entries, mut owners) = (Vec::new(), vec![0; records.all.len()]);
        let mut taken = records.none();
        for (id, region) in boxes.into_iter().chain([(last_id, Region::default())]) {
            let covered = records.covered_by(&region);
            let (mut answered, mut sums) = (records.none(), vec![0.0; records.totals.len()]);
            for record in covered.select(&taken, |covered, taken| covered & !taken) {
                answered.flip(record);
                owners[record] = entries.len();
                sums[records.all[record].label as usize] += f64::from(records.all[record].weight);
            }
            answered.iter().for_each(|record| taken.flip(record));
            entries.push(Entry { id, region, covered, answered, sums });
        }
        // If the rules' labels are little better than the commonest label, as with a rare outcome,
        // their rates carry the information, so the log loss counts fully. If the labels are mostly
        // right, rules that differ only in rate clutter the list, so it counts little.
        let left: f64 = entries.iter().map(|entry| errors(&entry.sums)).sum();
        let doubt = (left / (POLICY_ERRORS * errors(&records.totals)).max(1.0)).min(1.0);
        let rate_weight = if answers_alone { 1.0 } else { doubt * doubt * doubt * doubt };
        Self {
            records,
            order: (0..entries.len()).collect(),
            entries,
            owners,
            rate_weight,
            directions,
        }
    }

    /// The loss of a rule whose records have these weights by label.
    pub fn loss_of(&self, sums: &[f64]) -> f64 {
        self.rate_weight * entropy(sums) + ERROR_PRICE * errors(sums)
    }

    /// The rule at this position in the list, counted from the top.
    pub fn at(&self, place: usize) -> &Entry {
        &self.entries[self.order[place]]
    }

    /// Works out the edit that gives some rules, by key, a new box, and takes one rule out.
    pub fn edit(&self, regions: Vec<(usize, Region)>, removed: Option<usize>) -> Edit {
        let order: Vec<_> =
            self.order.iter().copied().filter(|&key| Some(key) != removed).collect();
        let mut places = vec![usize::MAX; self.entries.len()];
        order.iter().enumerate().for_each(|(place, &key)| places[key] = place);
        let regions: Vec<_> = regions
            .into_iter()
            .map(|(key, region)| {
                let covered = self.records.covered_by(&region);
                (key, region, covered)
            })
            .collect();
        let mut covers: Vec<_> = order.iter().map(|&key| &self.entries[key].covered).collect();
        regions.iter().for_each(|(key, _, covered)| covers[places[*key]] = covered);

        // A record moves if its rule no longer covers it, or if a rule above its own now does.
        let (mut moves, mut moved) = (Vec::new(), self.records.none());
        let mut released: Vec<usize> =
            removed.iter().flat_map(|&key| self.entries[key].answered.iter()).collect();
        for (key, _, covered) in &regions {
            released.extend(self.entries[*key].answered.select(covered, |own, new| own & !new));
        }
        for record in released {
            let place = covers.iter().position(|covered| covered.contains(record));
            moves.push((record, order[place.expect("the last rule covers every record")]));
            moved.flip(record);
        }
        let mut from_the_top: Vec<_> = regions.iter().collect();
        from_the_top.sort_by_key(|(key, ..)| places[*key]);
        for (key, _, covered) in from_the_top {
            for record in covered.select(&self.entries[*key].covered, |new, old| new & !old) {
                if places[self.owners[record]] > places[*key] && !moved.contains(record) {
                    moves.push((record, *key));
                    moved.flip(record);
                }
            }
        }
        self.priced(order, regions, moves)
    }

    /// Works out the edit that swaps the rule at `place` with the one below it.
    pub fn swap(&self, place: usize) -> Edit {
        let (upper, lower) = (self.at(place), self.at(place + 1));
        let shared = upper.answered.select(&lower.covered, |answered, covered| answered & covered);
        let moves = shared.map(|record| (record, self.order[place + 1])).collect();
        let mut order = self.order.clone();
        order.swap(place, place + 1);
        self.priced(order, Vec::new(), moves)
    }

    fn priced(
        &self,
        order: Vec<usize>,
        regions: Vec<(usize, Region, Bits)>,
        moves: Vec<(usize, usize)>,
    ) -> Edit {
        let mut sums: Vec<Option<Vec<f64>>> = vec![None; self.entries.len()];
        for &(record, to) in &moves {
            let Counted { label, weight, .. } = self.records.all[record];
            for (key, sign) in [(self.owners[record], -1.0), (to, 1.0)] {
                let sums = sums[key].get_or_insert_with(|| self.entries[key].sums.clone());
                sums[label as usize] += sign * f64::from(weight);
            }
        }
        let changed =
            sums.iter().zip(&self.entries).filter_map(|(new, old)| Some((new.as_ref()?, old)));
        let cost = changed.map(|(new, old)| self.loss_of(new) - self.loss_of(&old.sums)).sum();
        Edit { cost, order, regions, moves, sums }
    }

    /// Recomputes the edit's cost from only the records whose label was observed, not drawn.
    pub fn priced_on_real(&self, edit: Edit) -> Edit {
        let real =
            edit.moves.iter().copied().filter(|&(record, _)| self.records.all[record].is_real);
        Edit { cost: self.priced(Vec::new(), Vec::new(), real.collect()).cost, ..edit }
    }

    pub fn apply(&mut self, edit: Edit) {
        self.order = edit.order;
        for (key, region, covered) in edit.regions {
            (self.entries[key].region, self.entries[key].covered) = (region, covered);
        }
        for (record, to) in edit.moves {
            let from = std::mem::replace(&mut self.owners[record], to);
            [from, to].into_iter().for_each(|key| self.entries[key].answered.flip(record));
        }
        for (entry, sums) in self.entries.iter_mut().zip(edit.sums) {
            sums.into_iter().for_each(|sums| entry.sums = sums);
        }
    }

    /// Makes the edit if it costs no more than `price`, and says whether it did.
    pub fn accept(&mut self, edit: Edit, price: f64) -> bool {
        let is_worth_it = edit.cost <= price;
        if is_worth_it {
            self.apply(edit);
        }
        is_worth_it
    }

    /// Each rule's id, box and records, from the top.
    ///
    /// A condition takes missing values only if some of the rule's records have one. Where no record
    /// at all lacks the field, a missing value goes where the median or commonest value goes.
    pub fn finish(self) -> impl Iterator<Item = (u64, Region, Vec<&'r Counted<'r>>)> {
        let (mut medians, mut modes, records) = (BTreeMap::new(), BTreeMap::new(), self.records);
        self.order.into_iter().map(move |key| {
            let Entry { id, region, answered, .. } = &self.entries[key];
            let own: Vec<_> = answered.iter().map(|record| &records.all[record]).collect();
            let mut region = region.clone();
            for test in &mut region.intervals {
                let field = test.field;
                test.or_missing = match *medians
                    .entry(field)
                    .or_insert_with(|| records.median_if_complete(field))
                {
                    Some(median) => test.passes(median),
                    None => own.iter().any(|record| record.row.numbers[field].is_nan()),
                };
            }
            for test in &mut region.sets {
                let field = test.field;
                test.or_missing =
                    match *modes.entry(field).or_insert_with(|| records.mode_if_complete(field)) {
                        Some(mode) => test.passes(mode),
                        None => own.iter().any(|record| record.row.categories[field] == MISSING),
                    };
            }
            (*id, region, own)
        })
    }
}
