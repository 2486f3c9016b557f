//! Reads the groups of a row's protected fields, apart from the row's record.

use scarpd_core::record::{
    Decoded, Decoder, Grouping, ProtectedField, Record, RecordSettings, Text,
};

use super::DataError;
use super::binding::Binding;
use super::lines::Lines;
use super::table::Table;

pub struct GroupReader {
    pub grouping: Grouping,
    pub decoder: Decoder,
    /// For a table: its protected columns.
    binding: Option<Binding>,
    record: Record,
    json: Vec<u8>,
    /// The groups of the last row that was read.
    pub groups: Vec<Option<Text>>,
}

impl GroupReader {
    /// A protected field that the table lacks is left out, with a warning.
    pub fn new(
        table: Option<&Table>,
        lines: &Lines,
        settings: &RecordSettings,
        warnings: &mut Vec<String>,
    ) -> Result<Self, DataError> {
        let is_there = |ProtectedField { field, .. }: &ProtectedField| {
            table.is_none_or(|table| table.columns_of(field).all(|(_, column)| column.is_some()))
        };
        let (protected, lacking): (_, Vec<_>) =
            settings.protected.iter().cloned().partition(is_there);
        warnings.extend(lacking.iter().map(|it| {
            format!("no column holds the protected {:?}, so it has no groups", it.field.name)
        }));
        let grouping = Grouping::new(&RecordSettings { protected, ..settings.clone() });
        let grouping = grouping.map_err(DataError::Usage)?;
        let (settings, schema) = grouping.layout();
        Ok(Self {
            decoder: Decoder::new(settings, schema),
            binding: table.map(|table| Binding::new(table, lines, settings, schema)).transpose()?,
            grouping,
            record: Record::default(),
            json: Vec::new(),
            groups: Vec::new(),
        })
    }

    /// Reads the table's current row, or without a table the current line.
    pub fn read(&mut self, table: Option<&Table>, lines: &Lines) {
        let record = &mut self.record;
        let is_read = match table.zip(self.binding.as_ref()) {
            None => self.decoder.decode(lines.bytes(), record) == Decoded::Accepted,
            Some((table, binding)) if binding.needs_decoder => {
                self.json.clear();
                binding.write_json(table, false, &mut self.json);
                self.decoder.decode(&self.json, record) == Decoded::Accepted
            }
            Some((table, binding)) => {
                let (_, schema) = self.grouping.layout();
                let is_read = binding.read(table, schema, record).is_ok();
                schema.fold_unlisted(&mut record.values);
                is_read
            }
        };
        self.groups.clear();
        self.groups.extend(self.grouping.groups(is_read.then_some(record)));
    }
}
