//! A record's fields as a snapshot sees them: coded, required, and familiar or not.

use foldhash::HashMap;

use crate::learn::vocabulary::{Category, MISSING, Row, Texts, UNSEEN};
use crate::model::{Snapshot, SnapshotField};
use crate::record::{Field, FieldType, OTHER, Schema, Text, Values};

/// A field's number is its index among the schema's numbers, followed by its categories.
pub struct Fields {
    names: Vec<String>,
    reason_codes: HashMap<String, String>,
    /// Each required field's name, and its type and slot if the schema has it.
    required: Vec<(String, Option<(FieldType, usize)>)>,
    never_missing: Vec<bool>,
    /// For each numeric field, the range of its familiar values.
    ranges: Vec<[f64; 2]>,
    categories: Vec<CategoryCodes>,
}

/// A category value's code is its index in `values`, so its text is looked up only once.
struct CategoryCodes {
    values: Texts,
    /// The code that each of `values` is read as. One outside the field's list is read as `other`.
    read_as: Vec<Category>,
    /// The code of a value that is not in `values`.
    unknown: Category,
    /// By code. None if the snapshot does not say.
    is_familiar: Option<Vec<bool>>,
}

impl CategoryCodes {
    fn new(mut values: Texts, field: Option<&SnapshotField>) -> Option<Self> {
        let list = |list: Option<&Vec<Text>>| list.map(|it| it.iter().cloned().collect::<Texts>());
        let listed = list(field.and_then(|it| it.values.as_ref())).filter(|it| !it.is_empty());
        let familiar = list(field.and_then(|it| it.familiar_values.as_ref()));
        values.extend(listed.iter().chain(&familiar).flatten().cloned());
        let other = listed.as_ref().map(|_| values.insert_full(Text::const_new(OTHER)).0);
        (values.len() < UNSEEN.into()).then_some(())?;
        let unknown = other.map_or(UNSEEN, |code| code as Category);
        let is_listed = |value| listed.as_ref().is_none_or(|listed| listed.contains(value));
        let read_as =
            (0..).zip(&values).map(|(code, it)| if is_listed(it) { code } else { unknown });
        let is_familiar =
            familiar.map(|known| values.iter().map(|it| known.contains(it)).collect());
        Some(Self { read_as: read_as.collect(), unknown, is_familiar, values })
    }

    #[inline]
    fn code(&self, value: &Option<Text>) -> Category {
        let Some(text) = value else { return MISSING };
        let canonical = || self.values.get_index_of(&*Field::canonical(text));
        self.values
            .get_index_of(text)
            .or_else(canonical)
            .map_or(self.unknown, |at| self.read_as[at])
    }
}

impl Fields {
    /// `named` has, for each category field, the values that the rules and the experts have coded.
    pub fn new(snapshot: &Snapshot, schema: &Schema, named: Vec<Texts>) -> Result<Self, String> {
        let by_name: HashMap<_, _> =
            snapshot.fields.iter().map(|it| ((&*it.name, it.kind), it)).collect();
        let learnt = |field: &Field| by_name.get(&(&*field.name, field.kind)).copied();
        let declared = || schema.numbers().iter().chain(schema.categories());
        let categories = named.into_iter().zip(schema.categories()).map(|(values, field)| {
            CategoryCodes::new(values, learnt(field))
                .ok_or_else(|| format!("it names too many values of {:?}", field.name))
        });
        let required = snapshot.fields.iter().filter(|field| field.required).map(|field| {
            let found = schema.find(&field.name).filter(|(it, _)| it.kind == field.kind);
            (field.name.clone(), found.map(|(it, slot)| (it.kind, slot)))
        });
        let mut required: Vec<_> = required.collect();
        required.sort_by(|a, b| a.0.cmp(&b.0));
        let range = |field| learnt(field).and_then(|it| it.familiar_range);
        let codes = snapshot
            .fields
            .iter()
            .filter_map(|it| Some((it.name.clone(), it.reason_code.clone()?)));
        Ok(Self {
            names: declared().map(|field| field.name.clone()).collect(),
            reason_codes: codes.collect(),
            required,
            never_missing: declared()
                .map(|it| learnt(it).is_some_and(|it| it.never_missing))
                .collect(),
            ranges: schema
                .numbers()
                .iter()
                .map(|it| range(it).unwrap_or([f64::MIN, f64::MAX]))
                .collect(),
            categories: categories.collect::<Result<_, _>>()?,
        })
    }

    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    pub fn name(&self, field: usize) -> &str {
        &self.names[field]
    }

    pub fn code(&self, name: &str) -> Option<&str> {
        self.reason_codes.get(name).map(String::as_str)
    }

    #[inline]
    pub fn encode(&self, values: &Values, codes: &mut Vec<Category>) {
        codes.clear();
        codes.extend(
            self.categories.iter().zip(&values.categories).map(|(field, it)| field.code(it)),
        );
    }

    /// The value that the category field in `slot` is read as, given its code.
    pub fn value<'a>(
        &'a self,
        slot: usize,
        code: Category,
        values: &'a Values,
    ) -> Option<&'a Text> {
        self.categories[slot].values.get_index(code.into()).or(values.categories[slot].as_ref())
    }

    /// The required fields that the record lacks, in alphabetical order.
    pub fn missing<'a>(&'a self, values: &Values) -> impl Iterator<Item = &'a str> {
        let lacking = self.required.iter().filter(|(_, place)| match *place {
            Some((FieldType::Number, slot)) => values.numbers[slot].is_nan(),
            Some((FieldType::Category, slot)) => values.categories[slot].is_none(),
            _ => true,
        });
        lacking.map(|(name, _)| name.as_str())
    }

    /// The fields whose value is unlike all that the model has learnt from.
    pub fn unfamiliar(&self, row: Row) -> impl Iterator<Item = usize> {
        let numbers =
            self.ranges.iter().zip(row.numbers).map(|(&[low, high], &value)| {
                (!value.is_nan()).then_some(value < low || value > high)
            });
        let categories = self.categories.iter().zip(row.categories).map(|(field, &code)| {
            let is_new = |known: &Vec<bool>| known.get(usize::from(code)) != Some(&true);
            (code != MISSING).then(|| field.is_familiar.as_ref().is_some_and(is_new))
        });
        let is_odd = numbers
            .chain(categories)
            .zip(&self.never_missing)
            .map(|(is_odd, &gap)| is_odd.unwrap_or(gap));
        is_odd.enumerate().filter(|(_, is_odd)| *is_odd).map(|(field, _)| field)
    }
}
