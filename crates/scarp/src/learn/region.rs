//! A box: the conditions of one rule, with at most one condition for each field.

use serde::{Deserialize, Serialize};

use super::vocabulary::{Category, MISSING, Number, Row, UNSEEN, Vocabulary};
use crate::model::Condition;

/// The condition `above < x <= at_most` on a numeric field. An open end is infinite.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    pub field: usize,
    pub above: f64,
    pub at_most: f64,
    pub or_missing: bool,
}

impl Interval {
    /// The two sides of a cut.
    pub fn sides(field: usize, cut: f64, missing_goes_low: bool) -> [Self; 2] {
        [
            Self { field, above: f64::NEG_INFINITY, at_most: cut, or_missing: missing_goes_low },
            Self { field, above: cut, at_most: f64::INFINITY, or_missing: !missing_goes_low },
        ]
    }

    #[inline]
    pub fn passes(&self, value: f64) -> bool {
        (value > self.above) & (value <= self.at_most) | (self.or_missing & value.is_nan())
    }

    fn and(&self, other: &Self) -> Self {
        let (above, at_most) = (self.above.max(other.above), self.at_most.min(other.at_most));
        Self { field: self.field, above, at_most, or_missing: self.or_missing && other.or_missing }
    }

    fn or(&self, other: &Self) -> Self {
        let (above, at_most) = (self.above.min(other.above), self.at_most.max(other.at_most));
        Self { field: self.field, above, at_most, or_missing: self.or_missing || other.or_missing }
    }

    fn meets(&self, other: &Self) -> bool {
        self.above.max(other.above) < self.at_most.min(other.at_most)
    }
}

/// A condition on a category field: its value is in `listed`. With `negated`, any other value
/// passes instead, including one never seen.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Set {
    pub field: usize,
    /// In ascending order.
    pub listed: Vec<Category>,
    pub negated: bool,
    pub or_missing: bool,
}

impl Set {
    /// The two sides of a split: the `listed` values, and all others. Missing values go to the
    /// second.
    pub fn sides(field: usize, mut listed: Vec<Category>) -> [Self; 2] {
        listed.sort_unstable();
        [false, true].map(|rest| Self {
            field,
            listed: listed.clone(),
            negated: rest,
            or_missing: rest,
        })
    }

    #[inline]
    pub fn passes(&self, value: Category) -> bool {
        match value {
            MISSING => self.or_missing,
            _ => self.listed.binary_search(&value).is_ok() != self.negated,
        }
    }

    fn combine(&self, other: &Self, keep: fn(bool, bool) -> bool) -> Self {
        let negated = keep(self.negated, other.negated);
        let mut listed = [&self.listed[..], &other.listed].concat();
        listed.retain(|&value| keep(self.passes(value), other.passes(value)) != negated);
        listed.sort_unstable();
        listed.dedup();
        let or_missing = keep(self.or_missing, other.or_missing);
        Self { field: self.field, listed, negated, or_missing }
    }

    fn meets(&self, other: &Self) -> bool {
        let (listing, other) = if self.negated { (other, self) } else { (self, other) };
        listing.negated || listing.listed.iter().any(|&value| other.passes(value))
    }
}

/// One side of a cut.
#[derive(Clone)]
pub enum Side {
    Number(Interval),
    Category(Set),
}

impl Side {
    pub fn has_field_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Number(own), Self::Number(other)) => own.field == other.field,
            (Self::Category(own), Self::Category(other)) => own.field == other.field,
            _ => false,
        }
    }

    pub fn passes(&self, row: Row<impl Number>) -> bool {
        match self {
            Self::Number(interval) => interval.passes(row.numbers[interval.field].into()),
            Self::Category(set) => set.passes(row.categories[set.field]),
        }
    }
}

/// A rule's box. The conditions of each type are in the order of the splits that made them.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Region {
    pub intervals: Vec<Interval>,
    pub sets: Vec<Set>,
}

impl Region {
    #[inline]
    pub fn covers(&self, row: Row<impl Number>) -> bool {
        // No early exit, as a branch for each interval would often be mispredicted.
        let passes = |interval: &Interval| interval.passes(row.numbers[interval.field].into());
        self.intervals.iter().fold(true, |all, interval| all & passes(interval))
            && self.sets.iter().all(|set| set.passes(row.categories[set.field]))
    }

    /// The row's distance from the box: the weighted squared distance of each numeric value to its
    /// interval, plus 1 for each missing value or category value that fails its condition.
    pub fn distance(&self, row: Row<impl Number>, weights: &[f64]) -> f64 {
        let numbers =
            self.intervals.iter().map(|interval| match row.numbers[interval.field].into() {
                value if interval.passes(value) => 0.0,
                value => {
                    shortfall(value, interval.above, interval.at_most, weights[interval.field])
                }
            });
        let sets = self.sets.iter().map(|set| f64::from(!set.passes(row.categories[set.field])));
        numbers.chain(sets).sum()
    }

    pub fn interval(&self, field: usize) -> Option<&Interval> {
        self.intervals.iter().find(|interval| interval.field == field)
    }

    pub fn set(&self, field: usize) -> Option<&Set> {
        self.sets.iter().find(|set| set.field == field)
    }

    fn meets_interval(&self, interval: &Interval) -> bool {
        self.interval(interval.field).is_none_or(|own| own.meets(interval))
    }

    fn meets_set(&self, set: &Set) -> bool {
        self.set(set.field).is_none_or(|own| own.meets(set))
    }

    /// Whether the two boxes intersect, not counting records with missing values.
    pub fn meets(&self, other: &Self) -> bool {
        other.intervals.iter().all(|interval| self.meets_interval(interval))
            && other.sets.iter().all(|set| self.meets_set(set))
    }

    pub fn is_split_by(&self, sides: &[Side; 2]) -> bool {
        sides.iter().all(|side| match side {
            Side::Number(interval) => self.meets_interval(interval),
            Side::Category(set) => self.meets_set(set),
        })
    }

    pub fn narrowed(&self, side: &Side) -> Self {
        let mut region = self.clone();
        match side {
            Side::Number(new) => {
                match region.intervals.iter_mut().find(|own| own.field == new.field) {
                    Some(own) => *own = own.and(new),
                    None => region.intervals.push(*new),
                }
            }
            Side::Category(new) => {
                match region.sets.iter_mut().find(|own| own.field == new.field) {
                    Some(own) => *own = own.combine(new, |a, b| a && b),
                    None => region.sets.push(new.clone()),
                }
            }
        }
        region
    }

    /// Whether some record without missing values can meet all of the box's conditions.
    pub fn is_possible(&self) -> bool {
        self.meets(self)
    }

    /// The negation of each numeric bound and of each category condition.
    pub fn opposites(&self) -> impl Iterator<Item = Side> {
        let numbers = self.intervals.iter().flat_map(|it| {
            let [below, _] = Interval::sides(it.field, it.above, !it.or_missing);
            let [_, beyond] = Interval::sides(it.field, it.at_most, it.or_missing);
            [below, beyond].into_iter().filter(|side| side.above < side.at_most)
        });
        let sets = self.sets.iter().map(|it| Set {
            negated: !it.negated,
            or_missing: !it.or_missing,
            ..it.clone()
        });
        numbers.map(Side::Number).chain(sets.map(Side::Category))
    }

    /// The smallest box around both.
    pub fn hull(&self, other: &Self) -> Self {
        let intervals =
            self.intervals.iter().filter_map(|own| Some(own.or(other.interval(own.field)?)));
        let sets = self
            .sets
            .iter()
            .filter_map(|own| Some(own.combine(other.set(own.field)?, |a, b| a || b)));
        Self { intervals: intervals.collect(), sets: sets.collect() }.tidied()
    }

    /// This box, grown to cover the row. A bound that moves goes a little past the value, to a
    /// number that is short to read.
    pub fn grown(&self, row: Row) -> Self {
        let mut region = self.clone();
        for interval in &mut region.intervals {
            let value = row.numbers[interval.field];
            if value.is_nan() {
                interval.or_missing = true;
            } else if value > interval.at_most {
                interval.at_most = readable_cut(value, value + (value - interval.at_most) / 8.0);
            } else if value <= interval.above {
                let slack = ((interval.above - value) / 8.0).max(value.abs() * 1e-4);
                interval.above = readable_cut((value - slack).min(value - 1e-9), value);
            }
        }
        for set in &mut region.sets {
            match row.categories[set.field] {
                MISSING => set.or_missing = true,
                // A value that is not in the vocabulary has no code that a set could list.
                UNSEEN => {}
                value => {
                    let [alone, _] = Set::sides(set.field, vec![value]);
                    *set = set.combine(&alone, |a, b| a || b);
                }
            }
        }
        region.tidied()
    }

    /// Returns the box without the conditions that every value meets.
    pub fn tidied(mut self) -> Self {
        self.intervals
            .retain(|interval| interval.above.is_finite() || interval.at_most.is_finite());
        self.sets.retain(|set| !set.negated || !set.listed.is_empty());
        self
    }

    /// An id for each tested field: `2 * index` if it is numeric, and `2 * index + 1` for a
    /// category.
    pub fn fields(&self) -> impl Iterator<Item = usize> {
        let numbers = self.intervals.iter().map(|interval| 2 * interval.field);
        numbers.chain(self.sets.iter().map(|set| 2 * set.field + 1))
    }

    /// Each field that the box tests, numeric fields first, and whether the row passes that test.
    pub fn tests(&self, row: Row) -> impl Iterator<Item = (usize, bool)> {
        let numbers =
            self.intervals.iter().map(move |it| (it.field, it.passes(row.numbers[it.field])));
        let sets = self
            .sets
            .iter()
            .map(move |it| (row.numbers.len() + it.field, it.passes(row.categories[it.field])));
        numbers.chain(sets)
    }

    pub fn conditions(&self, vocabulary: &Vocabulary) -> Vec<Condition> {
        let finite = |bound: f64| bound.is_finite().then_some(bound);
        let intervals = self.intervals.iter().map(|interval| Condition {
            field: vocabulary.numbers[interval.field].name.clone(),
            above: finite(interval.above),
            at_most: finite(interval.at_most),
            or_missing: interval.or_missing,
            ..Condition::default()
        });
        let sets = self.sets.iter().map(|set| {
            let field = &vocabulary.categories[set.field];
            let mut names: Vec<_> =
                set.listed.iter().map(|&value| field.values[usize::from(value)].clone()).collect();
            names.sort_unstable();
            let (one_of, not_in) =
                if set.negated { (None, Some(names)) } else { (Some(names), None) };
            let (field, or_missing) = (field.name.clone(), set.or_missing);
            Condition { field, one_of, not_in, or_missing, ..Condition::default() }
        });
        intervals.chain(sets).collect()
    }
}

/// What a numeric value outside `low..high` adds to a distance. A missing value adds 1.
fn shortfall(value: f64, low: f64, high: f64, weight: f64) -> f64 {
    let gap = (low - value).max(value - high);
    if value.is_nan() { 1.0 } else { gap * gap * weight }
}

/// The number with the fewest digits in the middle half of `low..high`, or else `low`.
pub fn readable_cut(low: f64, high: f64) -> f64 {
    let (middle, quarter) = (low / 2.0 + high / 2.0, (high - low) / 4.0);
    let rounded = (0..17).filter_map(|places| format!("{middle:.places$e}").parse().ok());
    std::iter::once(0.0)
        .chain(rounded)
        .find(|&cut: &f64| (cut - middle).abs() <= quarter && low <= cut && cut < high)
        .unwrap_or(low)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_is_short_and_separates_its_two_values() {
        assert_eq!(readable_cut(39.0, 40.0), 39.5);
        assert_eq!(readable_cut(49_871.23, 50_102.9), 50_000.0);
        assert_eq!(readable_cut(-0.3, 0.2), 0.0);
        assert_eq!(readable_cut(1.0, 1.0_f64.next_up()), 1.0);
    }

    #[test]
    fn sets_combine_and_meet_as_their_members_do() {
        let lists = [vec![0], vec![1], vec![0, 1], vec![1, 2]];
        let sets: Vec<Set> = lists.into_iter().flat_map(|listed| Set::sides(0, listed)).collect();
        for (a, b) in sets.iter().flat_map(|a| sets.iter().map(move |b| (a, b))) {
            let (both, either) = (a.combine(b, |a, b| a && b), a.combine(b, |a, b| a || b));
            for value in [0, 1, 2, UNSEEN, MISSING] {
                assert_eq!(both.passes(value), a.passes(value) && b.passes(value));
                assert_eq!(either.passes(value), a.passes(value) || b.passes(value));
            }
            assert_eq!(a.meets(b), [0, 1, 2, UNSEEN].into_iter().any(|value| both.passes(value)));
        }
    }

    #[test]
    fn a_grown_box_covers_the_record() {
        let interval = Interval { field: 0, above: 0.0, at_most: 1.0, or_missing: false };
        let region = Region { intervals: vec![interval], sets: Vec::new() };
        for value in [0.0, -1e100, 1e100, -1e-300, 1.0_f64.next_up(), f64::NAN] {
            let row = Row { numbers: &[value], categories: &[] };
            assert!(!region.covers(row) && region.grown(row).covers(row), "{value}");
        }
    }
}
