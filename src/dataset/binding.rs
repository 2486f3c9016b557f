//! A table's columns matched with the declared fields: a row as a record, or as the raw JSON that
//! the daemon decodes to that record.

use indexmap::IndexMap;

use super::DataError;
use super::file::{column_of, listed};
use super::lines::Lines;
use super::table::Table;
use crate::record::json::{write_number, write_text};
use crate::record::{
    Code, FieldType, Record, RecordSettings, Reject, Schema, Text, Value, limits, pointer_keys,
    read_text,
};

struct Bound {
    name: String,
    column: usize,
    /// The field's type and slot. None is the label.
    target: Option<(FieldType, usize)>,
    keys: Vec<String>,
}

enum Node {
    Object(IndexMap<String, Node>),
    Number(usize),
    Text(usize),
    Label(usize),
    Constant(String),
}

pub struct Binding {
    bound: Vec<Bound>,
    shape: Node,
}

impl Binding {
    pub fn new(
        table: &Table,
        lines: &Lines,
        settings: &RecordSettings,
        schema: &Schema,
    ) -> Result<Self, DataError> {
        let wrong = |problem: String| DataError::Usage(format!("{}: {problem}", lines.name()));
        let fields = schema.fields().map(|(f, slot)| (&f.name, f.keys(), Some((f.kind, slot))));
        let mut bound: Vec<Bound> = Vec::new();
        for (name, keys, target) in
            fields.chain([(&settings.label, pointer_keys(&settings.label), None)])
        {
            let Some(column) = column_of(table, name, &keys) else {
                if target.is_none() {
                    continue;
                }
                let names = listed(table.columns.iter().map(|column| column.name.as_str()));
                return Err(wrong(format!(
                    "no column holds the field {name:?}: there are {names}"
                )));
            };
            // The settings' check knows paths only, and would miss this way out for a raw value.
            if let Some(other) =
                bound.iter().find(|other| other.column == column && other.keys != keys)
            {
                return Err(wrong(format!(
                    "{:?} and {name:?} name one column: remove one",
                    other.name
                )));
            }
            if let (Some((FieldType::Number, _)), Some(line)) =
                (target, table.columns[column].unclear_line)
            {
                return Err(wrong(format!(
                    "on line {line}, the mark in {name:?} could stand before the decimals or between \
                     the thousands: say which with --decimal point or --decimal comma"
                )));
            }
            bound.push(Bound { name: name.clone(), column, target, keys });
        }
        Ok(Self { shape: shape(table, &bound, settings), bound })
    }

    pub fn read(&self, table: &Table, schema: &Schema, record: &mut Record) -> Result<(), Reject> {
        record.clear(schema);
        let mut text_bytes = 0;
        for Bound { name, column, target, .. } in &self.bound {
            let mut store = |place: &mut Option<Text>| {
                *place = read_text(text(table, *column).unwrap_or_default())?;
                text_bytes += place.as_ref().map_or(0, Text::len);
                if text_bytes > limits::RECORD_TEXT_BYTES { Err(Code::TextTooLong) } else { Ok(()) }
            };
            let read = match *target {
                Some((FieldType::Number, slot)) => {
                    number(table, *column).map(|number| record.values.numbers[slot] = number)
                }
                Some((FieldType::Category, slot)) => store(&mut record.values.categories[slot]),
                Some((FieldType::Id, slot)) => store(&mut record.ids[slot]),
                None => store(&mut record.label),
            };
            read.map_err(|code| Reject::of_field(code, name))?;
        }
        Ok(())
    }

    pub fn write_json(&self, table: &Table, with_label: bool, out: &mut Vec<u8>) {
        self.shape.write(table, with_label, out);
    }

    /// How many declared fields stand to the left of the label.
    pub fn label_place(&self) -> Option<usize> {
        let label = self.bound.last().filter(|last| last.target.is_none())?;
        Some(self.bound.iter().filter(|other| other.column < label.column).count())
    }
}

fn text(table: &Table, column: usize) -> Option<&str> {
    table.columns[column].spelling.text(table.row.cell(column))
}

fn number(table: &Table, column: usize) -> Result<f64, Code> {
    match table.columns[column].spelling.number(table.row.cell(column)) {
        Some(number) if number.is_nan() => Ok(number),
        Some(number) => Value::Number(number, "").number(),
        None => Err(Code::NotANumber),
    }
}

/// Each field at its path, each other column under its own name, and all inside the envelope.
fn shape(table: &Table, bound: &[Bound], settings: &RecordSettings) -> Node {
    let root = pointer_keys(&settings.root);
    let mut shape = Node::Object(IndexMap::new());
    for Bound { column, target, keys, .. } in bound {
        let node = match target {
            Some((FieldType::Number, _)) => Node::Number(*column),
            Some(_) => Node::Text(*column),
            None => Node::Label(*column),
        };
        shape.insert(&[&root[..], keys].concat(), node);
    }
    for (index, column) in table.columns.iter().enumerate() {
        if bound.iter().all(|field| field.column != index) {
            shape.insert(
                &[&root[..], std::slice::from_ref(&column.name)].concat(),
                Node::Text(index),
            );
        }
    }
    if let Some(only) = &settings.only {
        let keys = pointer_keys(&only.path);
        let wanted = || Node::Constant(only.values.first().cloned().unwrap_or_default());
        shape.insert(&keys, column_of(table, &only.path, &keys).map_or_else(wanted, Node::Text));
    }
    shape
}

impl Node {
    /// A place that is taken stays as it is.
    fn insert(&mut self, keys: &[String], node: Self) {
        match (self, keys) {
            (Self::Object(members), [last]) => _ = members.entry(last.clone()).or_insert(node),
            (Self::Object(members), [first, rest @ ..]) => {
                members
                    .entry(first.clone())
                    .or_insert(Self::Object(IndexMap::new()))
                    .insert(rest, node);
            }
            _ => {}
        }
    }

    fn write(&self, table: &Table, with_label: bool, out: &mut Vec<u8>) {
        match self {
            Self::Object(members) => {
                out.push(b'{');
                let shown = members
                    .iter()
                    .filter(|(_, node)| with_label || !matches!(node, Self::Label(_)));
                for (place, (key, node)) in shown.enumerate() {
                    out.extend((place > 0).then_some(b','));
                    write_text(out, Some(key));
                    out.push(b':');
                    node.write(table, with_label, out);
                }
                out.push(b'}');
            }
            Self::Number(column) => match number(table, *column) {
                Ok(number) => write_number(out, number),
                Err(_) => write_text(out, Some(table.row.cell(*column))),
            },
            Self::Text(column) | Self::Label(column) => write_text(out, text(table, *column)),
            Self::Constant(value) => write_text(out, Some(value)),
        }
    }
}
