//! The declared fields: the allow-list of what may be published.

use std::collections::BTreeSet;

use super::{Field, FieldType, OTHER, Text, Values, limits};

/// The declared fields, each with its slot: its index among the fields of the same type.
#[derive(Clone, Debug, Default)]
pub struct Schema {
    fields: Vec<(Field, usize)>,
    numbers: Vec<Field>,
    categories: Vec<Field>,
    ids: Vec<Field>,
    /// The indices, among the category fields, of those that have a `values` list.
    listed: Vec<usize>,
    person: Option<usize>,
}

impl Schema {
    pub fn new(fields: Vec<Field>) -> Result<Self, String> {
        if fields.len() > limits::FIELDS {
            let (count, max) = (fields.len(), limits::FIELDS);
            return Err(format!("there are {count} fields, and the limit is {max}"));
        }
        let mut schema = Self::default();
        let mut names = BTreeSet::new();
        for mut field in fields {
            check(&field)?;
            field.values = field.canonical_values();
            if !names.insert(field.name.clone()) {
                return Err(format!("the field {:?} is declared twice: remove one", field.name));
            }
            let of_type = match field.kind {
                FieldType::Number => &mut schema.numbers,
                FieldType::Category => &mut schema.categories,
                FieldType::Id => &mut schema.ids,
            };
            if field.kind == FieldType::Category && !field.values.is_empty() {
                schema.listed.push(of_type.len());
            }
            schema.fields.push((field.clone(), of_type.len()));
            of_type.push(field);
        }
        Ok(schema)
    }

    /// Names the id field that identifies a person, as `record.person` does.
    pub fn with_person(self, name: Option<&str>) -> Result<Self, String> {
        let slot = |name| {
            self.ids.iter().position(|field| field.name == name).ok_or_else(|| {
                format!(
                    "record.person is {name:?}: declare a field of that name with type = \"id\""
                )
            })
        };
        Ok(Self { person: name.map(slot).transpose()?, ..self })
    }

    /// The id field that identifies a person, with its slot.
    pub fn person(&self) -> Option<(&Field, usize)> {
        self.person.map(|slot| (&self.ids[slot], slot))
    }

    /// The sensitive numeric and category fields, each with its index among the fields of its type.
    pub fn perturbed(&self) -> impl Iterator<Item = (&Field, usize)> {
        self.fields().filter(|(field, _)| field.is_perturbed())
    }

    /// Whether some field is monotone.
    pub fn has_directions(&self) -> bool {
        self.numbers.iter().any(|field| field.monotone.is_some())
    }

    /// Replaces each category value that is not in its field's `values` list with [`OTHER`].
    pub fn fold_unlisted(&self, values: &mut Values) {
        for &slot in &self.listed {
            if let Some(value) = &mut values.categories[slot]
                && !self.categories[slot].values.iter().any(|listed| listed == value.as_str())
            {
                *value = Text::const_new(OTHER);
            }
        }
    }

    /// Every field in declared order, with its slot in a [`Record`](super::Record).
    pub fn fields(&self) -> impl Iterator<Item = (&Field, usize)> {
        self.fields.iter().map(|(field, slot)| (field, *slot))
    }

    pub fn find(&self, name: &str) -> Option<(&Field, usize)> {
        self.fields().find(|(field, _)| field.name == name)
    }

    pub fn numbers(&self) -> &[Field] {
        &self.numbers
    }

    pub fn categories(&self) -> &[Field] {
        &self.categories
    }

    pub fn ids(&self) -> &[Field] {
        &self.ids
    }
}

fn check(field: &Field) -> Result<(), String> {
    let name = &field.name;
    if name.is_empty() || name.len() > limits::NAME_BYTES {
        let max = limits::NAME_BYTES;
        return Err(format!("the field name {name:.40?} must have 1 to {max} bytes"));
    }
    let values = BTreeSet::from_iter(&field.values);
    if values.len() < field.values.len()
        || values.len() > limits::LISTED_VALUES
        || values.iter().any(|value| value.is_empty() || value.len() > limits::TEXT_BYTES)
    {
        return Err(format!(
            "the values of {name:?} must be at most {} different texts of 1 to {} bytes",
            limits::LISTED_VALUES,
            limits::TEXT_BYTES
        ));
    }
    if field.monotone.is_some() && field.kind != FieldType::Number {
        return Err(format!("the field {name:?} is not a number, so it cannot be monotone"));
    }
    if field.reason_code.as_ref().is_some_and(|code| code.len() > limits::TEXT_BYTES) {
        let max = limits::TEXT_BYTES;
        return Err(format!("the reason_code of {name:?} must have at most {max} bytes"));
    }
    match field.range {
        Some(_) if field.kind != FieldType::Number => {
            Err(format!("the field {name:?} has a range but is not a number: remove the range"))
        }
        Some([low, high])
            if !(low < high && low >= -limits::MAGNITUDE && high <= limits::MAGNITUDE) =>
        {
            Err(format!("the range of {name:?} must be two finite numbers, the lower first"))
        }
        _ => Ok(()),
    }
}
