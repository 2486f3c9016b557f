//! Finds the rules that cover a record with one lookup for each field, and none for each rule.

use std::collections::BTreeMap;
use std::iter::zip;

use super::region::Region;
use super::vocabulary::{Category, MISSING, Number, Row, UNSEEN};

/// For each field that some rule tests, the rules that each of its values passes, as bit masks.
pub struct RuleMasks {
    /// A mask with a bit for every rule.
    all: Vec<u64>,
    /// Sorted by `field`.
    fields: Vec<FieldMasks>,
}

struct FieldMasks {
    /// An index over all fields, numeric ones first.
    field: usize,
    /// A number's bounds, in ascending order. All values between two of them pass the same rules.
    bounds: Vec<f64>,
    /// How many masks there are: one for a missing value, and then one for each stretch between
    /// bounds, or for each category code. The last also serves all higher codes.
    count: usize,
    masks: Vec<u64>,
}

impl FieldMasks {
    #[inline]
    fn mask(&self, row: Row<impl Number>, words: usize) -> &[u64] {
        let nth = match self.field.checked_sub(row.numbers.len()) {
            None if row.numbers[self.field].into().is_nan() => 0,
            None => {
                1 + self.bounds.partition_point(|&bound| bound < row.numbers[self.field].into())
            }
            Some(field) if row.categories[field] == MISSING => 0,
            Some(field) => (1 + usize::from(row.categories[field])).min(self.count - 1),
        };
        &self.masks[nth * words..][..words]
    }
}

/// A mask with a bit for each of this many rules.
pub fn full_mask(rules: usize) -> Vec<u64> {
    (0..rules).step_by(64).map(|first| u64::MAX >> (64 - (rules - first).min(64))).collect()
}

/// The index of each bit that is set, in ascending order.
pub fn ones(words: impl Iterator<Item = u64>) -> impl Iterator<Item = usize> {
    words.enumerate().flat_map(|(nth, mut word)| {
        std::iter::from_fn(move || {
            let bit = (word != 0).then(|| word.trailing_zeros() as usize)?;
            word &= word - 1;
            Some(64 * nth + bit)
        })
    })
}

impl RuleMasks {
    /// `numbers` is how many numeric fields a row has.
    pub fn new(regions: &[&Region], numbers: usize) -> Self {
        let all: Vec<u64> = full_mask(regions.len());
        let (mut intervals, mut sets) =
            (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for (rule, region) in regions.iter().enumerate() {
            region
                .intervals
                .iter()
                .for_each(|it| intervals.entry(it.field).or_default().push((rule, it)));
            region.sets.iter().for_each(|it| sets.entry(it.field).or_default().push((rule, it)));
        }
        // In a field's masks, the rules that test it start as failed, and what passes is marked.
        let words = all.len();
        let failing_all = |rules: &mut dyn Iterator<Item = usize>, count: usize| {
            let mut mask = all.clone();
            rules.for_each(|rule| mask[rule / 64] &= !(1 << (rule % 64)));
            mask.repeat(count)
        };
        let pass = |masks: &mut [u64], nth: usize, rule: usize| {
            masks[nth * words + rule / 64] |= 1 << (rule % 64);
        };
        let of_numbers = intervals.into_iter().map(|(field, tests)| {
            let mut bounds: Vec<f64> =
                tests.iter().flat_map(|(_, it)| [it.above, it.at_most]).collect();
            bounds.retain(|bound| bound.is_finite());
            bounds.sort_unstable_by(f64::total_cmp);
            bounds.dedup();
            let count = bounds.len() + 2;
            let mut masks = failing_all(&mut tests.iter().map(|it| it.0), count);
            // A stretch includes its upper bound, which can therefore stand for it.
            let values = || [f64::NAN].into_iter().chain(bounds.iter().copied()).chain([f64::MAX]);
            for &(rule, test) in &tests {
                let passing = values().enumerate().filter(|&(_, value)| test.passes(value));
                passing.for_each(|(nth, _)| pass(&mut masks, nth, rule));
            }
            FieldMasks { field, count, masks, bounds }
        });
        let of_categories = sets.into_iter().map(|(field, tests)| {
            let listed = tests.iter().flat_map(|(_, set)| set.listed.last());
            let named: Category = listed.max().map_or(0, |last| last + 1);
            let count = usize::from(named) + 2;
            let mut masks = failing_all(&mut tests.iter().map(|it| it.0), count);
            for &(rule, test) in &tests {
                let values = [MISSING].into_iter().chain(0..named).chain([UNSEEN]);
                let passing = values.enumerate().filter(|&(_, value)| test.passes(value));
                passing.for_each(|(nth, _)| pass(&mut masks, nth, rule));
            }
            FieldMasks { field: numbers + field, bounds: Vec::new(), count, masks }
        });
        Self { fields: of_numbers.chain(of_categories).collect(), all }
    }

    pub fn fields(&self) -> impl Iterator<Item = usize> {
        self.fields.iter().map(|masks| masks.field)
    }

    /// The rules that cover the row, in ascending order. `mask` is working memory.
    #[inline]
    pub fn covering<'m, N: Number>(
        &self,
        row: Row<N>,
        mask: &'m mut Vec<u64>,
    ) -> impl Iterator<Item = usize> + use<'m, N> {
        mask.clone_from(&self.all);
        match &mut mask[..] {
            // Up to 64 rules, the mask stays in a register.
            [word] => *word = self.fields.iter().fold(*word, |word, it| word & it.mask(row, 1)[0]),
            words => self.fields.iter().for_each(|field| {
                zip(&mut *words, field.mask(row, self.all.len()))
                    .for_each(|(word, own)| *word &= own);
            }),
        }
        ones(mask.iter().copied())
    }

    /// The mask of the rules that do not test `field`, or whose test the row passes.
    pub fn passing(&self, field: usize, row: Row) -> &[u64] {
        let at = self.fields.binary_search_by_key(&field, |masks| masks.field);
        at.map_or(&self.all[..], |at| self.fields[at].mask(row, self.all.len()))
    }
}
