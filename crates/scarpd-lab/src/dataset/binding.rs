//! A table's columns matched with the declared fields: a row as a record, or as the raw JSON that
//! the daemon decodes to that record.

use indexmap::IndexMap;
use scarpd_core::record::json::{write_number, write_text};
use scarpd_core::record::{
    Code, DELETED, Derived, FieldType, ProtectedField, Record, RecordSettings, Reject, Schema,
    Text, Value, limits, pointer_keys, read_text,
};

use super::DataError;
use super::lines::Lines;
use super::table::{Oddity, Table};

#[derive(Clone, Copy, PartialEq)]
enum Target {
    Field(FieldType, usize),
    /// A cell from which the decoder derives a field, such as a time for its hour.
    Input,
    Label,
}

struct Bound {
    name: String,
    column: usize,
    target: Target,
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
    /// The columns of the protected fields. They are written to a row's JSON, and never read.
    protected: Vec<Bound>,
    shape: Node,
    /// Whether a row must also go through the record decoder after [`read`](Self::read), to apply
    /// the `record.only` filter or to compute a derived field.
    pub needs_decoder: bool,
    hides_faults: bool,
}

impl Binding {
    pub fn new(
        table: &Table,
        lines: &Lines,
        settings: &RecordSettings,
        schema: &Schema,
    ) -> Result<Self, DataError> {
        let wrong = |problem: String| DataError::Usage(format!("{}: {problem}", lines.name()));
        let fields = schema.fields().flat_map(|(field, slot)| {
            field.sources().into_iter().map(move |keys| match field.derived {
                None => (field.name.clone(), keys, Target::Field(field.kind, slot)),
                Some(Derived::Decimal { .. }) => (field.name.clone(), keys, Target::Input),
                Some(_) => (keys.join("."), keys, Target::Input),
            })
        });
        if let Some(list) =
            schema.numbers().iter().find(|it| matches!(it.derived, Some(Derived::List { .. })))
        {
            return Err(wrong(format!("a table has no list for {:?}: use JSON Lines", list.name)));
        }
        let label = (settings.label.clone(), pointer_keys(&settings.label), Target::Label);
        let mut bound: Vec<Bound> = Vec::new();
        for (name, keys, target) in fields.chain([label]) {
            let Some(column) = table.column(&name, &keys) else {
                if target == Target::Label {
                    continue;
                }
                let names = table.names_in_words();
                return Err(wrong(format!("no column holds the field {name:?}: {names}")));
            };
            // The check of the settings compares paths, so it cannot tell that two names mean one
            // column.
            if let Some(other) =
                bound.iter().find(|other| other.column == column && other.keys != keys)
            {
                return Err(wrong(format!(
                    "{:?} and {name:?} name one column: remove one",
                    other.name
                )));
            }
            if let (Target::Field(FieldType::Number, _), Some(line)) =
                (target, table.columns[column].unclear_line)
            {
                return Err(wrong(format!(
                    "on line {line}, the mark in {name:?} could stand before the decimals or between \
                     the thousands: say which with --decimal point or --decimal comma"
                )));
            }
            bound.push(Bound { name, column, target, keys });
        }
        let protected = protected_columns(table, settings, &bound).map_err(wrong)?;
        let needs_decoder = settings.only.is_some()
            || table.columns.iter().any(|it| it.name == DELETED)
            || bound.iter().any(|it| it.target == Target::Input);
        Ok(Self {
            shape: shape(table, bound.iter().chain(&protected), settings),
            bound,
            protected,
            needs_decoder,
            hides_faults: settings.hides_faults,
        })
    }

    /// Reads the current row. With `hides_faults`, a malformed cell of a sensitive field is read as
    /// missing, and the first such fault is returned in `Ok`.
    pub fn read(
        &self,
        table: &Table,
        schema: &Schema,
        record: &mut Record,
    ) -> Result<Option<Reject>, Reject> {
        record.clear(schema);
        let (mut text_bytes, mut malformed) = (0, None);
        for Bound { name, column, target, .. } in &self.bound {
            let is_hidden = self.hides_faults
                && match *target {
                    Target::Field(FieldType::Number, slot) => schema.numbers()[slot].sensitive,
                    Target::Field(FieldType::Category, slot) => schema.categories()[slot].sensitive,
                    _ => false,
                };
            let mut store = |place: &mut Option<Text>| {
                *place = read_text(text(table, *column).unwrap_or_default())?;
                text_bytes += place.as_ref().filter(|_| !is_hidden).map_or(0, Text::len);
                if text_bytes > limits::RECORD_TEXT_BYTES { Err(Code::TextTooLong) } else { Ok(()) }
            };
            let read = match *target {
                Target::Field(FieldType::Number, slot) => {
                    number(table, *column).map(|number| record.values.numbers[slot] = number)
                }
                Target::Field(FieldType::Category, slot) => {
                    store(&mut record.values.categories[slot])
                }
                Target::Field(FieldType::Id, slot) => store(&mut record.ids[slot]),
                Target::Label => store(&mut record.label),
                Target::Input => Ok(()),
            };
            match read.map_err(|code| Reject::of_field(code, name)) {
                Err(reject) if is_hidden => malformed = malformed.or(Some(reject)),
                other => other?,
            }
        }
        Ok(malformed)
    }

    /// Reports each cell of the current row that was read as missing because of a mark such as `NA`,
    /// so that the user can check the guess. An empty cell and `?` need no check.
    pub fn missing_marks(&self, table: &Table, record: &Record, mut report: impl FnMut(Oddity)) {
        for &Bound { column, target, .. } in &self.bound {
            let has_value = match target {
                Target::Field(FieldType::Number, slot) if record.has(FieldType::Number, slot) => {
                    continue;
                }
                Target::Field(kind, slot) => record.has(kind, slot),
                Target::Label => record.label.is_some(),
                Target::Input => continue,
            };
            let spelling = &table.columns[column].spelling;
            // A malformed cell may be read as missing too, and must not be quoted.
            let is_mark = |cell: &str| spelling.is_missing_number(cell);
            match table.row.cell(column) {
                "" | "?" => {}
                cell if spelling.stated(cell).is_some() => {}
                "NA" if has_value && spelling.na_is_a_code => report(Oddity::NaAsCode(column)),
                cell if !has_value && is_mark(cell) => {
                    report(Oddity::MissingMark(column, cell.into()))
                }
                _ => {}
            }
        }
    }

    /// The names of the columns that no field reads.
    pub fn unbound<'a>(&self, table: &'a Table) -> impl Iterator<Item = &'a String> {
        let is_unbound =
            |index| self.bound.iter().chain(&self.protected).all(|it| it.column != index);
        let columns = table.columns.iter().enumerate();
        columns.filter_map(move |(index, column)| is_unbound(index).then_some(&column.name))
    }

    pub fn write_json(&self, table: &Table, with_label: bool, out: &mut Vec<u8>) {
        self.shape.write(table, with_label, out);
    }

    /// The number of declared fields whose columns come before the label's column.
    pub fn label_place(&self) -> Option<usize> {
        let label = self.bound.last().filter(|last| last.target == Target::Label)?;
        Some(self.bound.iter().filter(|other| other.column < label.column).count())
    }
}

/// The columns that the table has of the protected fields. Fails if one is also `bound` under
/// another name.
fn protected_columns(
    table: &Table,
    settings: &RecordSettings,
    bound: &[Bound],
) -> Result<Vec<Bound>, String> {
    let mut protected = Vec::new();
    for (slot, ProtectedField { field, .. }) in settings.protected.iter().enumerate() {
        for (keys, column) in table.columns_of(field) {
            let Some(column) = column else { continue };
            let name = field.name.clone();
            if let Some(other) = bound.iter().find(|it| it.column == column && it.keys != keys) {
                return Err(format!(
                    "{:?} names the column of the protected {name:?}: remove one",
                    other.name
                ));
            }
            let target = if field.derived.is_none() {
                Target::Field(field.kind, slot)
            } else {
                Target::Input
            };
            protected.push(Bound { name, column, target, keys });
        }
    }
    Ok(protected)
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

/// The layout of a row's JSON: each field at its path and each other column under its own name,
/// all below `record.root`.
fn shape<'a>(
    table: &Table,
    bound: impl Iterator<Item = &'a Bound> + Clone,
    settings: &RecordSettings,
) -> Node {
    let root = pointer_keys(&settings.root);
    let mut shape = Node::Object(IndexMap::new());
    for Bound { column, target, keys, .. } in bound.clone() {
        let node = match target {
            Target::Field(FieldType::Number, _) => Node::Number(*column),
            Target::Field(..) | Target::Input => Node::Text(*column),
            Target::Label => Node::Label(*column),
        };
        shape.insert(&[&root[..], keys].concat(), node);
    }
    for (index, column) in table.columns.iter().enumerate() {
        if bound.clone().all(|field| field.column != index) {
            shape.insert(
                &[&root[..], std::slice::from_ref(&column.name)].concat(),
                Node::Text(index),
            );
        }
    }
    if let Some(only) = &settings.only {
        let keys = pointer_keys(&only.path);
        let wanted = || Node::Constant(only.values.first().cloned().unwrap_or_default());
        shape.insert(&keys, table.column(&only.path, &keys).map_or_else(wanted, Node::Text));
    }
    shape
}

impl Node {
    /// Inserts `node` at the path `keys`, unless a node is there already.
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
