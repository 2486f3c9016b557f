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
        let all: Vec<u64> =
            regions.chunks(64).map(|rules| u64::MAX >> (64 - rules.len())).collect();
        let (mut intervals, mut sets) =
            (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for (rule, region) in regions.iter().enumerate() {
            region
                .intervals
                .iter()
                .for_each(|it| intervals.entry(it.field).or_default().push((rule, it)));
            region.sets.iter().for_each(|it| sets.entry(it.field).or_default().push((rule, it)));
        }
        let mask_without = |failing: &mut dyn Iterator<Item = usize>| {
            let mut mask = all.clone();
            failing.for_each(|rule| mask[rule / 64] &= !(1 << (rule % 64)));
            mask
        };
        let of_numbers = intervals.into_iter().map(|(field, tests)| {
            let mut bounds: Vec<f64> =
                tests.iter().flat_map(|(_, it)| [it.above, it.at_most]).collect();
            bounds.retain(|bound| bound.is_finite());
            bounds.sort_unstable_by(f64::total_cmp);
            bounds.dedup();
            // A stretch includes its upper bound, which can therefore stand for it.
            let values = [f64::NAN].into_iter().chain(bounds.iter().copied()).chain([f64::MAX]);
            let masks = values.flat_map(|value| {
                mask_without(&mut tests.iter().filter(|(_, it)| !it.passes(value)).map(|it| it.0))
            });
            FieldMasks { field, count: bounds.len() + 2, masks: masks.collect(), bounds }
        });
        let of_categories = sets.into_iter().map(|(field, tests)| {
            let listed = tests.iter().flat_map(|(_, set)| set.listed.last());
            let named: Category = listed.max().map_or(0, |last| last + 1);
            let masks = [MISSING].into_iter().chain(0..named).chain([UNSEEN]).flat_map(|value| {
                mask_without(&mut tests.iter().filter(|(_, it)| !it.passes(value)).map(|it| it.0))
            });
            let count = usize::from(named) + 2;
            FieldMasks { field: numbers + field, bounds: Vec::new(), count, masks: masks.collect() }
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
        for field in &self.fields {
            zip(&mut *mask, field.mask(row, self.all.len())).for_each(|(word, own)| *word &= own);
        }
        ones(mask.iter().copied())
    }

    /// The rules whose test of `field` the row fails.
    pub fn failing(&self, field: usize, row: Row) -> impl Iterator<Item = usize> {
        let at = self.fields.binary_search_by_key(&field, |masks| masks.field);
        let passing = at.map_or(&self.all[..], |at| self.fields[at].mask(row, self.all.len()));
        ones(zip(&self.all, passing).map(|(all, passing)| all & !passing))
    }
}
