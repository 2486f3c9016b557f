//! The edits that make a list short: sorting it, and removing rules and conditions.
//!
//! Each rule and each condition has a price in loss, and is removed if it saves less than that.

use super::draft::{Draft, Entry};
use crate::learn::region::{Region, Set};
use crate::learn::tally::first_best;
use crate::learn::vocabulary::UNSEEN;

/// A rule's price is this share of the loss that all rules save, kept between the two bounds below.
/// The upper bound ensures that a rule which corrects three answers in 4000 is kept.
const RULE_PRICE_SHARE: f64 = 0.003;
const MIN_RULE_PRICE: f64 = 2.0;
const MAX_PRICE_PER_RECORD: f64 = 0.0015;
/// The price of a condition, or of a rule out of its order, as a share of a rule's.
const CONDITION_PRICE: f64 = 0.25;
/// What rounding one bound may cost, as a share of a rule's price.
const ROUNDING_PRICE: f64 = 0.5;
/// A rule that answers a smaller share of the records is removed, unless it is its label's only
/// rule.
const MIN_SHARE: f64 = 0.0015;
/// If a category field shows at most this many values, they are assumed to be all that it has.
const FEW_VALUES: usize = 12;

fn label_of(entry: &Entry) -> usize {
    first_best(entry.sums.iter().copied().enumerate()).unwrap_or(0)
}

impl Draft<'_> {
    pub fn simplify(&mut self) {
        let left: f64 = self.entries.iter().map(|entry| self.loss_of(&entry.sums)).sum();
        let price = (RULE_PRICE_SHARE * (self.loss_of(&self.records.totals) - left))
            .min(MAX_PRICE_PER_RECORD * self.records.weight())
            .max(MIN_RULE_PRICE);
        // Cheap edits come first, so that a costly one is judged on a list that is already tidy.
        for step in [price / 4.0, price] {
            self.sort(price * CONDITION_PRICE);
            self.shrink(step);
        }
        self.sort(price * CONDITION_PRICE);
        self.round_bounds(price * ROUNDING_PRICE);
        loop {
            while self.remove_smallest() {}
            if !self.shrink(price) {
                return self.trim_lists();
            }
        }
    }

    /// Simplifies the list by edits that each add little loss, as set by `price`. Returns true if
    /// the list got shorter.
    fn shrink(&mut self, price: f64) -> bool {
        self.remove_rules(price)
            | self.join_rules(price)
            | self.shorten_rules(price * CONDITION_PRICE)
    }

    /// Rarer labels come first, each with its surest rules first. The commonest label's surest rules
    /// come last. With two labels, that is from the highest rate of the rarer to the lowest. A
    /// falling list goes by the positive label's rate.
    fn sort(&mut self, price: f64) {
        for _ in 0..self.order.len() {
            let mut has_moved = false;
            for place in 0..self.order.len().saturating_sub(2) {
                if self.rank(self.at(place)) > self.rank(self.at(place + 1)) {
                    has_moved |= self.raise(place, price);
                }
            }
            if !has_moved {
                return;
            }
        }
    }

    /// Swaps the rule at `place` with the one below, if that costs at most `price`. If the plain
    /// swap costs more, the lower rule is first narrowed by the opposite of one of the upper's
    /// conditions.
    fn raise(&mut self, place: usize, price: f64) -> bool {
        if self.accept(self.swap(place), price) {
            return true;
        }
        let (upper, lower, key) = (self.at(place), self.at(place + 1), self.order[place + 1]);
        let narrowed = upper.region.opposites().map(|side| lower.region.narrowed(&side));
        let is_open =
            |region: &Region| self.directions.is_none_or(|it| it.opened(region) == *region);
        let edits = narrowed
            .filter(Region::is_possible)
            .filter(is_open)
            .map(|region| self.edit(vec![(key, region)], None));
        let cheapest = edits.min_by(|a, b| a.cost.total_cmp(&b.cost));
        cheapest.is_some_and(|edit| self.accept(edit, price))
            && self.accept(self.swap(place), price)
    }

    fn rank(&self, entry: &Entry) -> (f64, usize, f64) {
        if let Some(directions) = self.directions {
            return (0.0, 0, -entry.sums[directions.positive as usize] / entry.weight().max(1.0));
        }
        let (label, totals) = (label_of(entry), &self.records.totals);
        let confidence = entry.sums[label] / entry.weight().max(1.0);
        let is_commonest =
            totals.iter().zip(0..).all(|(&it, other)| (it, other) <= (totals[label], label));
        (totals[label], label, if is_commonest { confidence } else { -confidence })
    }

    /// Removes each rule that saves no more than `price`. It works from the bottom up, so that the
    /// commonest label's surest rules merge into the last rule.
    fn remove_rules(&mut self, price: f64) -> bool {
        let before = self.order.len();
        for place in (0..before - 1).rev() {
            let (key, last) = (self.order[place], self.order[self.order.len() - 1]);
            let edit = self.edit(Vec::new(), Some(key));
            // The catch-all last rule is not a working rule. It takes the id of a removed rule
            // whose records more than double its weight.
            let gives_id = self.entries[key].weight() > self.entries[last].weight();
            let weight_of_last = self.entries[last].weight();
            let price =
                if self.is_only_of_its_label(key) { price.min(MIN_RULE_PRICE) } else { price };
            if self.accept(edit, price)
                && gives_id
                && self.entries[last].weight() > 2.0 * weight_of_last
            {
                self.entries[last].id = self.entries[key].id;
            }
        }
        self.order.len() < before
    }

    fn is_only_of_its_label(&self, key: usize) -> bool {
        let label = label_of(&self.entries[key]);
        let others = self.order.iter().filter(|&&other| other != key).map(|&it| &self.entries[it]);
        others.filter(|other| other.weight() > 0.0).all(|other| label_of(other) != label)
    }

    /// Replaces two rules of one label by the smallest box around both, in the place of either.
    fn join_rules(&mut self, price: f64) -> bool {
        let (before, mut upper) = (self.order.len(), 0);
        while upper + 2 < self.order.len() {
            let joined = (upper + 1..self.order.len() - 1).find_map(|lower| {
                let (a, b) = (self.at(upper), self.at(lower));
                (label_of(a) == label_of(b)).then_some(())?;
                let both: Vec<f64> = a.sums.iter().zip(&b.sums).map(|(a, b)| a + b).collect();
                (self.loss_of(&both) - self.loss_of(&a.sums) - self.loss_of(&b.sums) <= price)
                    .then_some(())?;
                let hull = a.region.hull(&b.region);
                let edits = [[lower, upper], [upper, lower]].into_iter().map(|[kept, gone]| {
                    self.edit(vec![(self.order[kept], hull.clone())], Some(self.order[gone]))
                });
                edits.into_iter().find(|edit| edit.cost <= price)
            });
            match joined {
                Some(edit) => self.apply(edit),
                None => upper += 1,
            }
        }
        self.order.len() < before
    }

    /// Drops each condition that a rule can do without, or failing that one of its two bounds.
    fn shorten_rules(&mut self, price: f64) -> bool {
        let mut has_changed = false;
        for key in self.order.clone() {
            let mut widen = |draft: &mut Self, change: &dyn Fn(&mut Region)| {
                let mut region = draft.entries[key].region.clone();
                change(&mut region);
                let is_done = draft.accept(draft.edit(vec![(key, region)], None), price);
                has_changed |= is_done;
                is_done
            };
            for at in (0..self.entries[key].region.sets.len()).rev() {
                widen(self, &|region| _ = region.sets.remove(at));
            }
            for at in (0..self.entries[key].region.intervals.len()).rev() {
                let interval = self.entries[key].region.intervals[at];
                if !widen(self, &|region| _ = region.intervals.remove(at))
                    && interval.above.is_finite()
                    && interval.at_most.is_finite()
                    && !widen(self, &|region| region.intervals[at].above = f64::NEG_INFINITY)
                {
                    widen(self, &|region| region.intervals[at].at_most = f64::INFINITY);
                }
            }
        }
        has_changed
    }

    /// Removes the smallest rule if it answers too few records, whatever that costs. If that is the
    /// last rule, the one above it takes its place.
    fn remove_smallest(&mut self) -> bool {
        let least = MIN_SHARE * self.records.weight();
        let small = self.order.iter().enumerate().filter(|&(_, &key)| {
            let weight = self.entries[key].weight();
            weight == 0.0 || weight < least && !self.is_only_of_its_label(key)
        });
        let smallest = first_best(small.map(|(at, &key)| (at, -self.entries[key].weight())));
        let Some(place) = smallest else { return false };
        let is_last = place + 1 == self.order.len();
        let widened = is_last.then(|| (self.order[place - 1], Region::default()));
        self.apply(self.edit(Vec::from_iter(widened), Some(self.order[place])));
        true
    }

    /// Removes from each category condition the values that affect no record's answer. A negated
    /// list becomes a plain list of the other values, if that is no longer.
    fn trim_lists(&mut self) {
        for place in 0..self.order.len() {
            for at in 0..self.at(place).region.sets.len() {
                let mut region = self.at(place).region.clone();
                let mut set = region.sets.remove(at);
                // The records that this condition alone admits to the rule, or keeps from it.
                let mut deciding = self.records.covered_by(&region);
                for earlier in 0..place {
                    let taken: Vec<_> =
                        deciding.select(&self.at(earlier).answered, |a, b| a & b).collect();
                    taken.into_iter().for_each(|record| deciding.flip(record));
                }
                let mut values: Vec<_> = deciding
                    .iter()
                    .map(|it| self.records.all[it].row.categories[set.field])
                    .collect();
                values.sort_unstable();
                values.dedup();
                values.retain(|&value| value < UNSEEN);
                let (listed, others): (Vec<_>, Vec<_>) =
                    values.iter().partition(|value| set.listed.binary_search(value).is_ok());
                let is_clearer =
                    set.negated && others.len() <= listed.len() && values.len() <= FEW_VALUES;
                set = match is_clearer {
                    true => Set { listed: others, negated: false, ..set },
                    false => Set { listed, ..set },
                };
                if !set.listed.is_empty() {
                    region.sets.insert(at, set);
                    self.apply(self.edit(vec![(self.order[place], region)], None));
                }
            }
        }
    }
}
