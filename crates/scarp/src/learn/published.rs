//! The experts in a snapshot: their sections and vocabulary, compressed and in base64.

use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::directions::Directions;
use super::learner::Learner;
use super::rule_set::field_index;
use super::scarp::{Opinions, PublishedExperts};
use super::stored::{RestoreError, SectionReader, SectionWriter};
use super::vocabulary::{Category, MISSING, Row, RowBuffer, Texts, UNSEEN, Vocabulary};
use crate::model::{Prediction, Snapshot, SnapshotError, SnapshotExperts};
use crate::record::{FieldType, Schema, Text};

/// The limit on the decompressed experts. It is far above what any model needs, and stops a
/// decompression bomb.
const MAX_INFLATED_BYTES: u64 = 128 << 20;

/// Encodes the learner's experts for a snapshot. None if its rules answer alone.
pub fn publish(
    learner: &dyn Learner,
    vocabulary: &Vocabulary,
    directions: Option<&Directions>,
) -> Option<String> {
    let mut has_experts = false;
    let sections = SectionWriter::collect(|out| {
        out.put(Vocabulary::SECTION, vocabulary);
        has_experts = learner.publish_experts(vocabulary, directions, out);
    });
    let compress = || zstd::bulk::compress(&sections, 3).expect("zstd fails only without memory");
    has_experts.then(|| BASE64_STANDARD.encode(compress()))
}

/// The category fields in which a snapshot's experts have learnt this value.
pub fn fields_with_value(snapshot: &Snapshot, value: &str) -> Vec<String> {
    let stored = snapshot.experts.as_ref().and_then(|it| read(it.data.as_ref()?).ok());
    let fields = stored.into_iter().flat_map(|(vocabulary, _)| vocabulary.categories);
    fields.filter(|field| field.values.contains(value)).map(|field| field.name).collect()
}

/// A snapshot's experts, bound to the fields of a schema.
pub struct BoundExperts {
    experts: PublishedExperts,
    vocabulary: Vocabulary,
    /// For each of the vocabulary's fields, its type and slot in the schema, if it is there.
    slots: Vec<Option<(FieldType, usize)>>,
    schema_numbers: usize,
    /// For each of the vocabulary's category fields: its code for each of the predictor's codes.
    codes: Vec<Vec<Category>>,
}

/// The experts' intermediate results for one record, kept so that the answer can be explained.
#[derive(Default)]
pub struct Consultation {
    row: RowBuffer,
    opinions: Opinions,
    effects: Vec<f32>,
}

impl BoundExperts {
    /// Adds the values that the experts know to `named`, which has a set for each category field of
    /// the schema. A row's category is then its index in that set.
    pub fn new(
        published: &SnapshotExperts,
        schema: &Schema,
        named: &mut [Texts],
    ) -> Result<Self, SnapshotError> {
        let data =
            published.data.as_ref().ok_or(SnapshotError::MissingExperts(published.version))?;
        let (vocabulary, experts) = read(data).map_err(|error| {
            SnapshotError::Unusable(match error {
                RestoreError::NewerFormat => {
                    "its experts were written by a newer scarpd: upgrade scarpd".into()
                }
                _ => "its experts are damaged".into(),
            })
        })?;
        let slots = vocabulary.fields().map(|(name, kind)| match schema.find(name) {
            Some((field, _)) if field.kind != kind => Err(SnapshotError::Unusable(format!(
                "the field {name:?} had another type when it was learnt"
            ))),
            found => Ok(found.map(|(_, slot)| (kind, slot))),
        });
        let slots: Vec<_> = slots.collect::<Result<_, _>>()?;
        let categories = slots[vocabulary.numbers.len()..].iter().zip(&vocabulary.categories);
        let codes = categories.map(|(at, field)| {
            let Some((_, slot)) = *at else { return Vec::new() };
            named[slot].extend(field.values.iter().cloned());
            named[slot].iter().map(|value| field.code_of(value)).collect()
        });
        let codes = codes.collect();
        Ok(Self { experts, vocabulary, slots, schema_numbers: schema.numbers().len(), codes })
    }

    pub fn labels(&self) -> &[Text] {
        &self.vocabulary.labels
    }

    /// Blends the experts' scores into the rule's `prediction`. Returns false, and changes nothing,
    /// if the rule has a label that the experts do not know.
    pub fn advise(&self, row: Row, work: &mut Consultation, prediction: &mut Prediction) -> bool {
        let is_known = |label: u32| (label as usize) < self.labels().len();
        if !prediction.label.is_some_and(is_known) {
            return false;
        }
        prediction.probabilities.retain(|&(label, _)| is_known(label));
        let (numbers, categories) = self.slots.split_at(self.vocabulary.numbers.len());
        work.row.numbers.clear();
        work.row
            .numbers
            .extend(numbers.iter().map(|at| at.map_or(f64::NAN, |(_, slot)| row.numbers[slot])));
        work.row.categories.clear();
        work.row.categories.extend(categories.iter().zip(&self.codes).map(|(at, codes)| {
            match at.map_or(MISSING, |(_, slot)| row.categories[slot]) {
                MISSING => MISSING,
                code => codes.get(usize::from(code)).copied().unwrap_or(UNSEEN),
            }
        }));
        self.experts.advise(work.row.row(), &mut work.opinions, prediction);
        true
    }

    /// Adds the experts' log-odds effect of each schema field to `effects`. Returns the weight of
    /// the rule in the blend.
    pub fn explain(&self, work: &mut Consultation, contrast: &[f32], effects: &mut [f32]) -> f32 {
        let Consultation { row, opinions, effects: own } = work;
        own.clear();
        own.resize(self.slots.len(), 0.0);
        let weight =
            self.experts.explain(row.row(), opinions, &contrast[..self.labels().len()], own);
        for (slot, effect) in self.slots.iter().zip(&*own) {
            slot.iter().for_each(|&slot| effects[field_index(slot, self.schema_numbers)] += effect);
        }
        weight
    }
}

fn read(data: &str) -> Result<(Vocabulary, PublishedExperts), RestoreError> {
    let compressed = BASE64_STANDARD.decode(data).map_err(|_| RestoreError::Damaged)?;
    let inflated = zstd::Decoder::new(&compressed[..]).map_err(|_| RestoreError::Damaged)?;
    let source = &mut inflated.take(MAX_INFLATED_BYTES);
    let mut stored = SectionReader::new(source)?;
    let mut vocabulary: Vocabulary = stored.take(Vocabulary::SECTION)?;
    let mut experts = PublishedExperts::read(&mut stored, &vocabulary)?;
    stored.finish()?;
    vocabulary.respell_categories();
    vocabulary.labels = experts.respell_labels(&vocabulary.labels);
    Ok((vocabulary, experts))
}
