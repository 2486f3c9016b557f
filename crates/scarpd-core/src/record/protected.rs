//! Protected fields, such as sex or age. Results are reported by their groups, and nothing else may
//! depend on them.
//!
//! A protected field is never part of the [`Schema`], so no stage, model or answer can see it. Only
//! a report reads it, in a second pass over a record that has already been accepted. A malformed
//! protected value therefore cannot get its record rejected.

use super::{Field, FieldType, Record, RecordSettings, Schema, Text};

/// A number or a category with `protected = true`.
#[derive(Clone, Debug, PartialEq)]
pub struct ProtectedField {
    pub field: Field,
    /// For a number: where each group but the lowest begins, in rising order. Without cuts, each
    /// value is a group.
    pub cuts: Vec<f64>,
}

impl ProtectedField {
    /// The names of the groups that the cuts make, the lowest first. Empty without cuts.
    pub fn bands(&self) -> Vec<Text> {
        let lowest = self.cuts.first().map(|cut| format!("under {cut}"));
        let middle = self.cuts.windows(2).map(|pair| format!("{} to under {}", pair[0], pair[1]));
        let highest = self.cuts.last().map(|cut| format!("{cut} and over"));
        lowest.into_iter().chain(middle).chain(highest).map(Text::from).collect()
    }
}

/// Says how to decode a record's protected values, and names their groups.
pub struct Grouping {
    fields: Vec<ProtectedField>,
    /// The [`bands`](ProtectedField::bands) of each field.
    bands: Vec<Vec<Text>>,
    settings: RecordSettings,
    schema: Schema,
}

impl Grouping {
    /// The grouping by `settings.protected`.
    pub fn new(settings: &RecordSettings) -> Result<Self, String> {
        let fields = settings.protected.clone();
        // With `hides_faults`, a decoder reads a malformed value of a sensitive field as missing.
        let lenient = fields.iter().map(|it| Field { sensitive: true, ..it.field.clone() });
        Ok(Self {
            schema: Schema::new(lenient.collect())?,
            settings: RecordSettings {
                only: None,
                hides_faults: true,
                protected: Vec::new(),
                ..settings.clone()
            },
            bands: fields.iter().map(ProtectedField::bands).collect(),
            fields,
        })
    }

    pub fn fields(&self) -> &[ProtectedField] {
        &self.fields
    }

    /// The settings and the schema under which a decoder reads the protected values alone.
    pub fn layout(&self) -> (&RecordSettings, &Schema) {
        (&self.settings, &self.schema)
    }

    /// The group of each field. `decoded` was read under [`layout`](Self::layout), and is None if
    /// that failed. A value that is missing or malformed is in no group.
    pub fn groups(&self, decoded: Option<&Record>) -> impl Iterator<Item = Option<Text>> {
        let fields = self.schema.fields().zip(self.fields.iter().zip(&self.bands));
        fields.map(move |((field, slot), (ProtectedField { cuts, .. }, bands))| {
            let values = &decoded?.values;
            if field.kind == FieldType::Category {
                return values.categories[slot].clone();
            }
            let number = Some(values.numbers[slot]).filter(|number| !number.is_nan())?;
            let band = bands.get(cuts.partition_point(|&cut| cut <= number));
            Some(band.cloned().unwrap_or_else(|| number.to_string().into()))
        })
    }
}
