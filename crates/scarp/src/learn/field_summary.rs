//! What a model says about its fields: in a snapshot, and in a report on recent records.

use std::iter::zip;

use super::learner::Answering;
use super::model::{Model, Workspace};
use super::profile::Seen;
use super::reference::Column;
use super::vocabulary::{MISSING, RowBuffer};
use crate::model::{Snapshot, SnapshotField};
use crate::record::{Field, FieldType, Text, Values};

/// A field's importance is measured on this many records at most.
const EXPLAINED_RECORDS: usize = 256;
/// By default a field is required if it has this share of the importance, and was missing in under
/// `MAX_GAPS` of the records.
const MIN_REQUIRED_IMPORTANCE: f64 = 0.05;
const MAX_GAPS: f64 = 0.001;
/// The noise of `synthesize` draws a few nulls even for a field that always has a value. So such a
/// field counts as never missing if its share of nulls is under this.
const MAX_STRAY_NULLS: f64 = 0.02;
/// A number is familiar if it lies no further outside the learnt range than this share of its width.
const RANGE_MARGIN: f64 = 0.25;
/// A snapshot lists a category's familiar values only if they take at most this many bytes.
const MAX_LIST_BYTES: usize = 8 << 10;

/// One field's importance, missing share and shift in a batch of records.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct FieldReport {
    pub name: String,
    /// The field's share of the total absolute effect of all fields on the scores.
    pub importance: f64,
    pub missing: f64,
    /// The population stability index against the records that were learnt from.
    pub shift: Option<f64>,
}

impl Model {
    /// Reports on each field that the model knows, the most important first, as the published
    /// model sees these records.
    pub fn report_fields<'a>(&self, records: impl Iterator<Item = &'a Values>) -> Vec<FieldReport> {
        let (encoded, width) = (&mut RowBuffer::default(), self.vocabulary.width());
        let rows = records.map(|values| {
            self.encoder.encode(&self.vocabulary, values, encoded);
            let mut row = RowBuffer::default();
            row.set_compact(encoded.row());
            row
        });
        let rows: Vec<_> = rows.collect();
        let importance = self.importance(rows.iter());
        let report = |(field, (name, _)): (usize, (&str, _))| {
            let column = Column::new(field, width);
            let missing = rows.iter().filter(|row| column.read(row) == Some(None)).count();
            FieldReport {
                name: name.into(),
                importance: importance[field],
                missing: missing as f64 / rows.len() as f64,
                shift: self.reference.shift(column, &rows),
            }
        };
        let mut reports: Vec<_> =
            self.vocabulary.fields().enumerate().filter(|_| !rows.is_empty()).map(report).collect();
        reports.sort_by(|a, b| b.importance.total_cmp(&a.importance));
        reports
    }

    /// Each field's share of the total absolute effect on the published scores of the first `rows`.
    fn importance<'a>(&self, rows: impl Iterator<Item = &'a RowBuffer<f32>>) -> Vec<f64> {
        let (work, width) = (&mut Workspace::default(), self.vocabulary.width());
        let mut moved = vec![0.0; width.fields()];
        for row in rows.take(EXPLAINED_RECORDS) {
            work.row.numbers.clear();
            work.row.numbers.extend(row.numbers.iter().map(|&value| f64::from(value)));
            work.row.numbers.resize(width.numbers, f64::NAN);
            work.row.categories.clone_from(&row.categories);
            work.row.categories.resize(width.categories, MISSING);
            self.answer_row(Answering::AsPublished, work);
            let effects = self.effects(work).into_iter().flat_map(|(_, effects)| effects);
            zip(&mut moved, effects).for_each(|(sum, effect)| *sum += f64::from(effect.abs()));
        }
        let total = moved.iter().sum::<f64>().max(1e-12);
        moved.into_iter().map(|moved| moved / total).collect()
    }

    /// The `fields` of `snapshot`: those of the vocabulary in its order, and then any required field
    /// that no record has had yet.
    pub(super) fn describe_fields(&self, snapshot: &Snapshot) -> Vec<SnapshotField> {
        let (vocabulary, width) = (&self.vocabulary, self.vocabulary.width());
        // The oldest rows may lack their sensitive values, which a stream's start withholds.
        let (whole, short): (Vec<_>, Vec<_>) = self.reference.rows().iter().partition(|row| {
            (row.numbers.len(), row.categories.len()) == (width.numbers, width.categories)
        });
        let importance = self.importance(whole.into_iter().rev().chain(short));
        let learnt = vocabulary.fields().enumerate().filter_map(|(nth, (name, _))| {
            let (declared, column) = (self.schema().find(name)?.0, Column::new(nth, width));
            let (seen, mut field) = (self.profile.get(column), as_declared(declared));
            let is_drawn = declared.sensitive && snapshot.is_synthetic();
            // Withheld values cannot be told from missing ones, but they come in long runs. So for
            // a sensitive field a run counts as one record.
            let records =
                if declared.sensitive { seen.present + seen.gaps } else { self.profile.records() };
            let gaps = 1.0 - seen.present as f64 / records.max(1) as f64;
            let has_no_gaps = gaps < if is_drawn { MAX_STRAY_NULLS } else { MAX_GAPS };
            field.required = (declared.required)
                .unwrap_or(has_no_gaps && importance[nth] >= MIN_REQUIRED_IMPORTANCE);
            let has_records = !self.reference.rows().is_empty();
            field.importance = has_records.then(|| (importance[nth] * 1e3).round() / 1e3);
            let ever_missing = match column {
                Column::Number(at) => {
                    // The range of the means that were learnt would understate that of raw values.
                    let is_mean =
                        declared.sensitive && !is_drawn && !snapshot.perturbation.is_null();
                    field.familiar_range = if is_mean { declared.range } else { widened(seen) };
                    vocabulary.numbers[at].ever_missing
                }
                Column::Category(at) => {
                    let known = &vocabulary.categories[at];
                    field.values = Some(known.published_values(declared));
                    let bytes: usize = known.values.iter().map(|value| value.len() + 3).sum();
                    field.familiar_values = (bytes <= MAX_LIST_BYTES).then(|| {
                        let mut values: Vec<Text> = known.values.iter().cloned().collect();
                        values.sort_unstable();
                        values
                    });
                    known.ever_missing
                }
            };
            field.never_missing = !ever_missing || is_drawn && has_no_gaps;
            Some(field)
        });
        let unlearnt = self.schema().fields().map(|(field, _)| field).filter(|field| {
            field.required == Some(true)
                && field.kind != FieldType::Id
                && vocabulary.fields().all(|(name, _)| name != field.name)
        });
        learnt.chain(unlearnt.map(as_declared)).collect()
    }
}

fn as_declared(field: &Field) -> SnapshotField {
    let values = field.values.iter().map(Text::from).collect();
    SnapshotField {
        needs_settings: field.needs_settings(),
        values: (field.kind == FieldType::Category).then_some(values),
        monotone: field.monotone,
        required: field.required == Some(true),
        reason_code: field.reason_code.clone(),
        ..SnapshotField::new(&field.name, field.kind)
    }
}

/// The range with its margin, rounded outwards to two digits of its width. None if the field has had no value.
fn widened(Seen { lowest, highest, .. }: Seen) -> Option<[f64; 2]> {
    (lowest <= highest).then_some(())?;
    let width = if lowest < highest { highest - lowest } else { lowest.abs().max(1.0) };
    let power = libm::log10(width.max(1e-100)).floor() as i32 - 1;
    let (step, margin) = (libm::exp10(power.into()), RANGE_MARGIN * width);
    // Where all values were positive, a far smaller one is likely in another unit, or a placeholder.
    let least = if lowest >= 0.0 { (lowest - margin).max(lowest / 2.0) } else { lowest - margin };
    let steps = [(least / step).floor(), ((highest + margin) / step).ceil()];
    // Parsing gives the float that prints as this decimal, which a product may not.
    let [low, high] = steps.map(|steps| format!("{steps}e{power}").parse::<f64>().ok());
    Some([low?.min(lowest) + 0.0, high?.max(highest) + 0.0])
}
