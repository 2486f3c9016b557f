//! One stream under `synthesize`: records in, the same records with drawn values out.

use serde::{Deserialize, Serialize};

use super::columns::{Column, Domain, Row, category_code};
use super::measure::Measurement;
use super::persons::{PersonCounts, PersonKey};
use super::synthesizer::{Label, Synthesizer};
use super::{Budget, DrawKey};
use crate::perturb::Perturbed;
use crate::record::{FieldType, Record, Schema, Text, Values};

/// One stream's state under `synthesize`. It holds raw values, so it may only be stored encrypted.
/// Call [`adopt`](Self::adopt) after creating or restoring it.
#[derive(Default, Serialize, Deserialize)]
pub struct Synthesis {
    synthesizer: Option<Synthesizer>,
    persons: Option<PersonCounts>,
    /// Where each of the synthesizer's columns is in a record, if the schema still has it.
    #[serde(skip)]
    slots: Vec<Option<usize>>,
    /// The limit on a person's records, if records name their person.
    #[serde(skip)]
    person_limit: Option<u8>,
    /// The label of the record that was perturbed last, until `measure` has checked whether that
    /// label's window is full.
    #[serde(skip)]
    last: Option<Label>,
    #[serde(skip)]
    drawn: Vec<f64>,
    #[serde(skip)]
    perturbed: Perturbed,
}

/// The noisy counts of one window. A replay uses them instead of measuring the raw values again.
#[derive(Clone, Serialize, Deserialize)]
pub struct SpentWindow {
    /// The index of the label whose window this was.
    pub(super) label: usize,
    pub(super) measurements: Vec<Measurement>,
    /// Another label whose window was counted in the same table, with its counts.
    pub(super) partner: Option<(usize, Measurement)>,
}

impl SpentWindow {
    /// Whether the window measured the fields' trends.
    pub(super) fn has_sums(&self) -> bool {
        matches!(self.measurements.first(), Some(Measurement::Sums { .. }))
    }
}

/// Statistics for the metrics and the log. They disclose no more than the noisy counts do.
#[derive(Clone, Debug, Default)]
pub struct SynthesisProgress {
    pub windows: u64,
    /// How often drift was detected and learning restarted.
    pub changes: u64,
    /// The share of new persons who are taken for known ones, and so are not measured.
    pub mistaken_persons: Option<f64>,
    /// The sensitive fields that are almost always missing, and so are probably misnamed.
    pub always_missing: Vec<String>,
}

impl Synthesis {
    pub(super) fn holding(synthesizer: Option<Synthesizer>, persons: Option<PersonCounts>) -> Self {
        Self { synthesizer, persons, ..Self::default() }
    }

    /// Takes records of this schema from now on. The settings must have passed their check.
    ///
    /// Returns whether the budget has risen. Records that arrived under the smaller budget must
    /// then not be measured: the open windows are dropped here, and the caller must exclude any
    /// records that it holds itself.
    pub fn adopt(&mut self, schema: &Schema, budget: Budget) -> bool {
        let learnt = schema.fields().filter(|(field, _)| field.kind != FieldType::Id);
        let mut found: Vec<_> = learnt.map(|(field, slot)| (Column::of(field), slot)).collect();
        // Sensitive columns first, then by name, so that the order of `[[fields]]` changes no
        // result.
        found.sort_by_cached_key(|(column, _)| (!column.is_sensitive(), column.name.clone()));
        let mut columns: Vec<Column> = found.iter().map(|(column, _)| column.clone()).collect();
        if columns.iter().any(|column| !column.is_sensitive()) {
            columns.push(Column { name: String::new(), domain: Domain::Propensity });
        }
        let synthesizer =
            self.synthesizer.get_or_insert_with(|| Synthesizer::new(columns.clone(), budget));
        let before = synthesizer.budget;
        synthesizer.adopt(&columns, budget);
        let has_risen = budget.epsilon > before.epsilon || budget.delta > before.delta;
        if has_risen {
            synthesizer.drop_windows();
        }
        let slot = |column| found.iter().find(|(it, _)| it == column).map(|(_, slot)| *slot);
        self.slots = synthesizer.columns().iter().map(slot).collect();
        self.person_limit = schema.person().map(|_| budget.records_per_person);
        has_risen
    }

    /// Whether a record may be measured. If so, it counts against its person's budget. With
    /// `record.person` set, a record that lacks that id is never measured.
    pub fn admit(&mut self, person: Option<PersonKey>, key: &DrawKey) -> bool {
        let Some(limit) = self.person_limit else { return true };
        let counts = self.persons.get_or_insert_with(|| PersonCounts::new(key.persons));
        person.is_some_and(|person| counts.admit(person, limit))
    }

    /// Replaces the sensitive values of `record` with drawn ones, and moves it into the result. If
    /// `label` is None they become missing. The empty label stands for records that will never have
    /// one.
    ///
    /// With `is_admitted`, the raw values are offered to the label's window, which may happen only
    /// once for a record. `coordinates` seed the draw, and must differ for each call on a stream.
    /// [`measure`](Self::measure) or a [`replay`](Self::replay) of it must follow.
    pub fn perturb(
        &mut self,
        record: &mut Record,
        label: Option<&str>,
        is_admitted: bool,
        (key, coordinates): (&DrawKey, [i64; 3]),
    ) -> &Perturbed {
        let synthesizer = self.synthesizer.as_mut().expect("a schema has been adopted");
        self.drawn.clear();
        self.last = None;
        if let Some(name) = label {
            let mut row = row(synthesizer.columns(), &self.slots, &record.values);
            let (label, bits) = (synthesizer.next_record(name), &mut key.draws(coordinates));
            synthesizer.draw((label, name.is_empty()), &mut row, bits, &mut self.drawn);
            if is_admitted {
                let columns = synthesizer.columns().iter().zip(&self.slots);
                let open = columns.filter(|(column, _)| column.domain == Domain::OpenCategory);
                let texts = Vec::from_iter(
                    open.map(|(_, slot)| record.values.categories[(*slot)?].clone()),
                );
                synthesizer.hold(label, row, texts.into_iter());
                self.last = Some(label);
            }
        }
        let sensitive = synthesizer.columns().iter().take_while(|column| column.is_sensitive());
        for (field, (column, slot)) in sensitive.zip(&self.slots).enumerate() {
            let (slot, value) = (
                slot.expect("a changed sensitive column starts a new synthesizer"),
                self.drawn.get(field).filter(|value| !value.is_nan()),
            );
            if column.is_category() {
                let text = |&bin: &f64| Text::new(synthesizer.category(field, bin as usize));
                record.values.categories[slot] = value.map(text);
            } else {
                record.values.numbers[slot] = value.copied().unwrap_or(f64::NAN);
            }
        }
        std::mem::swap(record, &mut self.perturbed.0);
        &self.perturbed
    }

    /// Moves the record that was perturbed last into `record`.
    pub(super) fn take(&mut self, record: &mut Record) {
        std::mem::swap(record, &mut self.perturbed.0);
    }

    /// Measures the window of the last record, if that record has filled it. The model learns from
    /// the result [`Budget::batch`] records later.
    pub fn measure(&mut self, key: &DrawKey) -> Option<SpentWindow> {
        self.synthesizer.as_mut()?.measure(self.last.take()?, key)
    }

    /// Repeats the effect of [`measure`](Self::measure) from its result, and reads no raw value.
    pub fn replay(&mut self, spent: &SpentWindow) {
        self.synthesizer.iter_mut().for_each(|it| it.replay(spent));
    }

    /// The number of records in a label's open window.
    #[cfg(test)]
    pub(super) fn held(&self, label: usize) -> usize {
        self.synthesizer.as_ref().map_or(0, |it| it.labels[label].rows.len())
    }

    /// Drops the records in the open windows, for when it is not known which were measured.
    pub fn drop_windows(&mut self) {
        self.synthesizer.iter_mut().for_each(Synthesizer::drop_windows);
    }

    pub fn progress(&self) -> SynthesisProgress {
        let (windows, changes) = self.synthesizer.as_ref().map_or((0, 0), Synthesizer::progress);
        let mistaken_persons = self.persons.as_ref().map(PersonCounts::false_positives);
        let missing = self.synthesizer.iter().flat_map(Synthesizer::always_missing);
        SynthesisProgress {
            windows,
            changes,
            mistaken_persons,
            always_missing: missing.map(String::from).collect(),
        }
    }
}

fn row(columns: &[Column], slots: &[Option<usize>], values: &Values) -> Row {
    let value = |(column, slot): (&Column, &Option<usize>)| match *slot {
        Some(slot) if column.is_category() => {
            values.categories[slot].as_deref().map_or(f64::NAN, category_code)
        }
        Some(slot) => values.numbers[slot],
        None => f64::NAN,
    };
    columns.iter().zip(slots).map(value).collect()
}
