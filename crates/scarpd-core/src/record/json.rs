//! Appends JSON to a buffer, without allocating.

use super::{Field, FieldType, Record, Schema};
use scarp::json::write_float;
pub use scarp::json::{write_integer, write_text};

/// NaN is written as `null`, and a whole number without a fraction.
#[inline]
pub fn write_number(out: &mut Vec<u8>, number: f64) {
    let whole = number as i64;
    if whole as f64 == number && whole.unsigned_abs() < 1 << 53 {
        write_integer(out, whole);
    } else {
        write_float(out, Some(number));
    }
}

/// Writes some of a record's fields as the members of an object, in declared order.
pub struct Members {
    /// For each field: its JSON key with the comma and colon, its type, and its index in the
    /// record.
    fields: Vec<(Vec<u8>, FieldType, usize)>,
}

impl Members {
    pub fn new(schema: &Schema, wanted: impl Fn(&Field) -> bool) -> Self {
        let fields = schema.fields().filter(|(field, _)| wanted(field));
        let fields = fields.enumerate().map(|(place, (field, slot))| {
            let mut key = if place == 0 { Vec::new() } else { vec![b','] };
            write_text(&mut key, Some(&field.name));
            key.push(b':');
            (key, field.kind, slot)
        });
        Self { fields: fields.collect() }
    }

    /// Appends the members, without the enclosing braces.
    pub fn write(&self, record: &Record, out: &mut Vec<u8>) {
        for (key, kind, slot) in &self.fields {
            out.extend_from_slice(key);
            match kind {
                FieldType::Number => write_number(out, record.values.numbers[*slot]),
                FieldType::Category => write_text(out, record.values.categories[*slot].as_deref()),
                FieldType::Id => write_text(out, record.ids[*slot].as_deref()),
            }
        }
    }
}

/// Writes a record as one flat object: every field, then the label if it has one.
pub struct FlatWriter {
    members: Members,
    label_key: Vec<u8>,
}

impl FlatWriter {
    pub fn new(schema: &Schema, label: &str) -> Self {
        let mut label_key = if schema.fields().next().is_some() { vec![b','] } else { Vec::new() };
        write_text(&mut label_key, Some(label));
        label_key.push(b':');
        Self { members: Members::new(schema, |_| true), label_key }
    }

    pub fn write(&self, record: &Record, out: &mut Vec<u8>) {
        out.push(b'{');
        self.members.write(record, out);
        if record.label.is_some() {
            out.extend_from_slice(&self.label_key);
            write_text(out, record.label.as_deref());
        }
        out.push(b'}');
    }
}
