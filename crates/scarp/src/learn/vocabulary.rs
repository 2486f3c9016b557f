//! The fields, labels and categories that a model has met, and records in those terms.
//!
//! Only learning adds to a vocabulary. A field joins at its first value, so declaring a field that
//! no record has had changes nothing, and neither does the order of the declarations.

use std::iter;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::stored::Section;
use crate::record::{Field, FieldType, OTHER, Schema, Text, Values, limits};

/// The code of a category value: its index among the known values of its field.
pub type Category = u16;
pub const MISSING: Category = Category::MAX;
pub const UNSEEN: Category = Category::MAX - 1;

/// To stay small, a snapshot lists the learnt values of a sensitive category field only if there
/// are at most this many.
const MAX_PUBLISHED_VALUES: usize = 1000;

/// A record in the model's own order of fields. NaN is a missing number.
#[derive(Clone, Copy)]
pub struct Row<'a, Number = f64> {
    pub numbers: &'a [Number],
    pub categories: &'a [Category],
}

/// What a [`Row`] can hold its numbers as: `f64` when it is read, and `f32` when it is remembered.
pub trait Number: Copy + Into<f64> {}

impl Number for f64 {}
impl Number for f32 {}

/// A row that owns its values.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RowBuffer<Number = f64> {
    pub numbers: Vec<Number>,
    pub categories: Vec<Category>,
}

impl<Number> RowBuffer<Number> {
    pub fn row(&self) -> Row<'_, Number> {
        Row { numbers: &self.numbers, categories: &self.categories }
    }
}

impl RowBuffer<f32> {
    /// Keeps seven significant digits of each number, in half the space.
    pub fn set_compact(&mut self, row: Row) {
        self.numbers.clear();
        self.numbers.extend(row.numbers.iter().map(|&value| compact(value)));
        self.categories.clear();
        self.categories.extend_from_slice(row.categories);
    }
}

#[inline]
pub fn compact(value: f64) -> f32 {
    // Adding 0 makes -0 and 0 one value.
    (value as f32).clamp(f32::MIN, f32::MAX) + 0.0
}

/// How many fields of each type a [`Row`] has.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Width {
    pub numbers: usize,
    pub categories: usize,
}

impl Width {
    pub fn fields(self) -> usize {
        self.numbers + self.categories
    }

    /// The bytes that a remembered record takes, with its label and time.
    pub fn record_bytes(self) -> usize {
        4 * self.numbers + 2 * self.categories + 12
    }
}

pub type Texts = IndexSet<Text, foldhash::fast::RandomState>;

#[derive(Default, Serialize, Deserialize)]
pub struct Vocabulary {
    /// The labels that the learner holds, in the order of the learner's label indices.
    pub labels: Vec<Text>,
    pub numbers: Vec<NumberField>,
    pub categories: Vec<CategoryField>,
}

#[derive(Serialize, Deserialize)]
pub struct NumberField {
    pub name: String,
    pub range: Option<[f64; 2]>,
    pub ever_missing: bool,
}

#[derive(Serialize, Deserialize)]
pub struct CategoryField {
    pub name: String,
    pub values: Texts,
    pub ever_missing: bool,
}

impl CategoryField {
    #[inline]
    pub fn code(&self, value: &Option<Text>) -> Category {
        value.as_ref().map_or(MISSING, |text| self.code_of(text))
    }

    #[inline]
    pub fn code_of(&self, text: &str) -> Category {
        let canonical = || self.values.get_index_of(&*Field::canonical(text));
        self.values.get_index_of(text).or_else(canonical).map_or(UNSEEN, |at| at as Category)
    }

    /// Gives each value its canonical spelling, and keeps its code. Of several spellings of one
    /// value, the first that was learnt answers from now on.
    fn respell(&mut self) {
        let old = std::mem::take(&mut self.values);
        for value in &old {
            let (holder, is_new) = self.values.insert_full(Field::canonical(value).into());
            // A duplicate still needs an entry with a unique name, or the codes after it would
            // shift.
            if !is_new && !self.values.insert(value.clone()) {
                self.values.insert(old[holder].clone());
            }
        }
    }

    /// The values that a snapshot lists for this field. Any other is read as [`OTHER`].
    pub fn published_values(&self, declared: &Field) -> Vec<Text> {
        let has_learnt_other = declared.sensitive && self.values.contains(OTHER);
        if declared.values.is_empty()
            && has_learnt_other
            && self.values.len() <= MAX_PUBLISHED_VALUES
        {
            return self.values.iter().cloned().collect();
        }
        declared.values.iter().map(Text::from).collect()
    }
}

impl Vocabulary {
    pub const SECTION: Section = Section { name: "vocabulary", version: 1 };

    pub fn width(&self) -> Width {
        Width { numbers: self.numbers.len(), categories: self.categories.len() }
    }

    /// Each field's name and type: the numeric fields first, then the category fields.
    pub fn fields(&self) -> impl Iterator<Item = (&str, FieldType)> {
        let numbers = self.numbers.iter().map(|field| (&*field.name, FieldType::Number));
        numbers.chain(self.categories.iter().map(|field| (&*field.name, FieldType::Category)))
    }

    /// Gives category values their canonical spelling, which an older checkpoint may not have.
    pub fn respell_categories(&mut self) {
        self.categories.iter_mut().for_each(CategoryField::respell);
    }
}

/// Turns the values of one schema into the rows of one vocabulary.
pub struct Encoder {
    /// Each known field's slot in [`Values`].
    number_slots: Vec<usize>,
    category_slots: Vec<usize>,
    /// Declared fields that have had no value yet, by name, with their slots.
    waiting: Vec<(Field, usize)>,
    /// For each category field of the schema: whether it is sensitive. `synthesize` publishes such
    /// a field's rare values as [`OTHER`], so a raw value that the model has never seen is read as
    /// that.
    is_sensitive: Vec<bool>,
}

impl Encoder {
    /// Fails with the reason if the schema lacks a field of the vocabulary.
    pub fn new(vocabulary: &Vocabulary, schema: &Schema, categories: bool) -> Result<Self, String> {
        let mut number_slots = Vec::new();
        for (name, kind) in vocabulary.fields() {
            match schema.find(name) {
                Some((field, slot)) if field.kind == kind => number_slots.push(slot),
                Some(_) => return Err(format!("the field {name:?} now has another type")),
                None => return Err(format!("the field {name:?} is no longer declared")),
            }
        }
        let category_slots = number_slots.split_off(vocabulary.numbers.len());
        let mut waiting: Vec<_> = schema
            .fields()
            .filter(|(field, _)| match field.kind {
                FieldType::Number => true,
                FieldType::Category => categories,
                FieldType::Id => false,
            })
            .filter(|(field, _)| vocabulary.fields().all(|(name, _)| name != field.name))
            .map(|(field, slot)| (field.clone(), slot))
            .collect();
        waiting.sort_by(|(a, _), (b, _)| a.name.cmp(&b.name));
        let is_sensitive = schema.categories().iter().map(|field| field.sensitive).collect();
        Ok(Self { number_slots, category_slots, waiting, is_sensitive })
    }

    /// For each numeric field of the vocabulary, its slot in the schema.
    pub fn number_slots(&self) -> impl Iterator<Item = usize> {
        self.number_slots.iter().copied()
    }

    pub fn encode(&self, vocabulary: &Vocabulary, values: &Values, row: &mut RowBuffer) {
        row.numbers.clear();
        // Adding 0 makes -0 and 0 one value.
        row.numbers.extend(self.number_slots.iter().map(|&slot| values.numbers[slot] + 0.0));
        row.categories.clear();
        let fields = iter::zip(&self.category_slots, &vocabulary.categories);
        row.categories.extend(fields.map(
            |(&slot, field)| match field.code(&values.categories[slot]) {
                UNSEEN if self.is_sensitive[slot] => field.code_of(OTHER),
                code => code,
            },
        ));
    }

    /// Adds a record's new fields and categories to the vocabulary. `row` is the encoded record.
    /// If anything was new, this encodes it again and returns true.
    pub fn admit(
        &mut self,
        vocabulary: &mut Vocabulary,
        values: &Values,
        row: &mut RowBuffer,
        is_first: bool,
    ) -> bool {
        iter::zip(&mut vocabulary.numbers, &row.numbers)
            .for_each(|(field, value)| field.ever_missing |= value.is_nan());
        iter::zip(&mut vocabulary.categories, &row.categories)
            .for_each(|(field, &value)| field.ever_missing |= value == MISSING);
        let before = self.waiting.len();
        self.waiting.retain(|(field, slot)| {
            // A sensitive field is withheld from a stream's first records, so its absence there
            // does not count as missing.
            let ever_missing = !is_first && !field.sensitive;
            let name = || field.name.clone();
            if field.kind == FieldType::Number && !values.numbers[*slot].is_nan() {
                vocabulary.numbers.push(NumberField {
                    name: name(),
                    range: field.range,
                    ever_missing,
                });
                self.number_slots.push(*slot);
            } else if field.kind == FieldType::Category && values.categories[*slot].is_some() {
                vocabulary.categories.push(CategoryField {
                    name: name(),
                    values: Texts::default(),
                    ever_missing,
                });
                self.category_slots.push(*slot);
                row.categories.push(UNSEEN);
            } else {
                return true;
            }
            false
        });
        let mut changed = self.waiting.len() < before;
        for (place, field) in vocabulary.categories.iter_mut().enumerate() {
            let slot = self.category_slots[place];
            let value = &values.categories[slot];
            let code =
                if self.is_sensitive[slot] { field.code(value) } else { row.categories[place] };
            if code == UNSEEN && field.values.len() < limits::CATEGORIES {
                field.values.extend(value.as_deref().map(|it| Text::from(Field::canonical(it))));
                changed = true;
            }
        }
        if changed {
            self.encode(vocabulary, values, row);
        }
        changed
    }
}
