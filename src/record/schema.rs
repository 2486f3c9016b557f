//! The declared fields: the allow-list of what may be published.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::limits;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FieldType {
    Number,
    Category,
    /// Carried to the outputs, never learnt from.
    Id,
}

/// One `[[fields]]` entry of the settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Field {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: FieldType,
    #[serde(default)]
    pub sensitive: bool,
    /// A JSON pointer below `record.root`.
    #[serde(default)]
    pub path: Option<String>,
    #[serde(default)]
    pub range: Option<[f64; 2]>,
}

impl Field {
    pub fn new(name: impl Into<String>, kind: FieldType) -> Self {
        Self { name: name.into(), kind, sensitive: false, path: None, range: None }
    }

    /// The keys that lead from the record's root to this field.
    pub fn keys(&self) -> Vec<String> {
        match &self.path {
            Some(path) => pointer_keys(path),
            None => vec![self.name.clone()],
        }
    }

    fn check(&self) -> Result<(), String> {
        let name = &self.name;
        if name.is_empty() || name.len() > limits::NAME_BYTES {
            let most = limits::NAME_BYTES;
            return Err(format!("the field name {name:.40?} must have 1 to {most} bytes"));
        }
        if self.sensitive && self.kind == FieldType::Category {
            return Err(format!(
                "the category {name:?} cannot be sensitive, as it has no mean: leave it out, or \
                 declare it a number or an id"
            ));
        }
        match self.range {
            Some(_) if self.kind != FieldType::Number => {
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
}

/// The keys of a JSON pointer. Text without a leading slash is a single key.
pub fn pointer_keys(path: &str) -> Vec<String> {
    match path.strip_prefix('/') {
        Some(rest) => {
            rest.split('/').map(|key| key.replace("~1", "/").replace("~0", "~")).collect()
        }
        None if path.is_empty() => Vec::new(),
        None => vec![path.to_owned()],
    }
}

/// The fields, each with its slot among the fields of its type.
#[derive(Clone, Debug, Default)]
pub struct Schema {
    fields: Vec<(Field, usize)>,
    numbers: Vec<Field>,
    categories: Vec<Field>,
    ids: Vec<Field>,
}

impl Schema {
    pub fn new(fields: Vec<Field>) -> Result<Self, String> {
        if fields.len() > limits::FIELDS {
            let (count, most) = (fields.len(), limits::FIELDS);
            return Err(format!("there are {count} fields, and the limit is {most}"));
        }
        let mut schema = Self::default();
        let mut names = BTreeSet::new();
        for field in fields {
            field.check()?;
            if !names.insert(field.name.clone()) {
                return Err(format!("the field {:?} is declared twice: remove one", field.name));
            }
            let of_type = match field.kind {
                FieldType::Number => &mut schema.numbers,
                FieldType::Category => &mut schema.categories,
                FieldType::Id => &mut schema.ids,
            };
            schema.fields.push((field.clone(), of_type.len()));
            of_type.push(field);
        }
        Ok(schema)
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
