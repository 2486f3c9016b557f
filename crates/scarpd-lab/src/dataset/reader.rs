//! A data file's rows under a schema, one at a time and in constant memory.

use indexmap::{IndexMap, IndexSet};
use scarp::Snapshot;
use scarpd_core::record::{
    DeclaredType, Decoded, Decoder, ProtectedField, Record, RecordSettings, Reject, Schema, Skip,
    Text, Unseen, WILDCARD, pointer, pointer_keys,
};

use super::binding::Binding;
use super::file::Typed;
use super::groups::GroupReader;
use super::lines::Lines;
use super::near_repeats::NearRepeats;
use super::table::{MAX_COLUMNS, Oddity, RowKind, Table};
use super::{Account, ColumnUse, DataError, DataFile, LabelColumn, RowFault, jsonl};

/// Reading stops once this many rows have been rejected and none accepted.
const MAX_REJECTED_AT_THE_START: u64 = 1000;
/// This many JSON Lines records are searched for keys that the settings do not declare.
const SEARCHED_FOR_KEYS: u64 = 100;

/// One row as a message for the raw topic.
#[derive(Default)]
pub struct Raw {
    pub json: Vec<u8>,
    /// Whether the daemon will accept it. Only then does `record` hold its values.
    pub accepted: bool,
    pub record: Record,
}

pub struct Reader {
    lines: Lines,
    table: Option<(Table, Binding)>,
    /// The file, if it has an embedded schema. It is taken when the first row is read.
    typed: Option<Typed>,
    size: Option<u64>,
    decoder: Decoder,
    settings: RecordSettings,
    schema: Schema,
    /// Set by [`read_groups`](Self::read_groups).
    groups: Option<GroupReader>,
    /// The summary of how rows were used. Its list of columns is empty unless the fields were
    /// inferred.
    account: Account,
    /// Each ambiguity that was met, with the first line that had it and its count.
    oddities: IndexMap<Oddity, (u64, u64)>,
    /// Each fault for which a sensitive value was read as missing, with its first line and its count.
    malformed: IndexMap<String, (u64, u64)>,
    json_keys: IndexSet<Vec<String>>,
    unseen: Unseen,
    near_repeats: NearRepeats,
    json: Vec<u8>,
}

impl Reader {
    /// The settings must have passed their check. A table needs a column for each field, and can
    /// go without the label.
    pub fn new(
        file: DataFile,
        settings: &RecordSettings,
        schema: &Schema,
    ) -> Result<Self, DataError> {
        let DataFile { mut lines, table, size, inferred, typed, .. } = file;
        let bind =
            |table| Binding::new(&table, &lines, settings, schema).map(|bound| (table, bound));
        let table = table.map(bind).transpose()?;
        lines.stop_keeping();
        Ok(Self {
            lines,
            table,
            typed,
            size,
            decoder: Decoder::new(settings, schema),
            settings: settings.clone(),
            schema: schema.clone(),
            groups: None,
            account: Account { columns: inferred, ..Account::default() },
            oddities: IndexMap::new(),
            malformed: IndexMap::new(),
            json_keys: IndexSet::new(),
            unseen: Unseen::new(schema, None),
            near_repeats: NearRepeats::new(
                schema.categories().iter().map(|field| field.name.as_str()),
                &settings.label,
            ),
            json: Vec::new(),
        })
    }

    /// Makes the account warn of values that are spelt almost, but not quite, as the model has them.
    pub fn compare_spellings(&mut self, model: &Snapshot) {
        for rule in &model.rules {
            self.near_repeats.expect(None, &rule.label);
            for test in &rule.when {
                let values = test.one_of.iter().chain(&test.not_in).flatten();
                values.for_each(|value| self.near_repeats.expect(Some(&test.field), value));
            }
        }
    }

    /// Makes [`next`](Self::next) also read each record's [`groups`](Self::groups). Call it before
    /// the first record is read.
    pub fn read_groups(&mut self) -> Result<(), DataError> {
        let (table, warnings) = (self.table.as_ref().map(|it| &it.0), &mut self.account.warnings);
        if !self.settings.protected.is_empty() {
            self.groups = Some(GroupReader::new(table, &self.lines, &self.settings, warnings)?);
        }
        Ok(())
    }

    /// The protected fields whose groups are read.
    pub fn protected(&self) -> &[ProtectedField] {
        self.groups.as_ref().map_or(&[], |reader| reader.grouping.fields())
    }

    /// The last record's group in each [`protected`](Self::protected) field. A value that is
    /// missing or malformed is in none.
    pub fn groups(&self) -> &[Option<Text>] {
        self.groups.as_ref().map_or(&[], |reader| &reader.groups)
    }

    /// Overwrites `record` with the next accepted record. Skipped and rejected rows are only
    /// counted.
    pub fn next(&mut self, record: &mut Record) -> Result<bool, DataError> {
        self.start(false)?;
        while self.advance()? {
            if self.decode(record) {
                if let Some(groups) = &mut self.groups {
                    groups.read(self.table.as_ref().map(|(table, _)| table), &self.lines);
                }
                return Ok(true);
            }
            if self.accepted() == 0 && self.rejected() == MAX_REJECTED_AT_THE_START {
                break;
            }
        }
        Ok(false)
    }

    /// The next row as JSON, which the daemon accepts, rejects or skips just as `next` would. A
    /// row that no JSON can stand for, such as one of the wrong width, is only counted.
    pub fn next_raw(&mut self, raw: &mut Raw, with_label: bool) -> Result<bool, DataError> {
        self.start(true)?;
        while self.advance()? {
            raw.accepted = self.decode(&mut raw.record);
            raw.json.clear();
            let Some((table, binding)) = &self.table else {
                let line = self.lines.bytes().trim_ascii();
                let label = || [&self.settings.root, &self.settings.label].map(|p| pointer_keys(p));
                let strip = raw.accepted && !with_label;
                let stripped = strip.then(|| jsonl::without(line, &label().concat())).flatten();
                raw.json.extend_from_slice(stripped.as_deref().unwrap_or(line));
                return Ok(true);
            };
            binding.write_json(table, with_label || !raw.accepted, &mut raw.json);
            if raw.accepted || self.decoder.decode(&raw.json, &mut raw.record) != Decoded::Accepted
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Before the first row, tells a file that has a schema which keys will be read.
    fn start(&mut self, wants_whole_rows: bool) -> Result<(), DataError> {
        if let Some(typed) = self.typed.take() {
            let mut paths = self.schema.fields().flat_map(|(field, _)| field.sources());
            let reads_all = wants_whole_rows
                || paths.any(|keys| keys.first().is_some_and(|key| key == WILDCARD));
            let mut keys = self.decoder.keys().clone();
            keys.extend(self.groups.iter().flat_map(|groups| groups.decoder.keys()).cloned());
            self.lines = typed.lines_for(self.name(), keys, reads_all)?;
            self.lines.stop_keeping();
        }
        Ok(())
    }

    /// Moves to the next row that has the form of a record.
    fn advance(&mut self) -> Result<bool, DataError> {
        loop {
            let kind = match &mut self.table {
                Some((table, _)) => table.advance(&mut self.lines)?,
                None => self.lines.advance()?.then(|| match self.lines.is_blank() {
                    true => RowKind::Blank,
                    false => RowKind::Record,
                }),
            };
            self.account.rows.read += u64::from(kind.is_some());
            self.account.rows.complete = kind.is_none();
            match kind {
                None => return Ok(false),
                Some(RowKind::Record) => return Ok(true),
                Some(RowKind::Blank) => self.account.skip("blank rows"),
                Some(RowKind::Comment) => self.account.skip("comments"),
                Some(RowKind::Header) => self.account.skip("repeats of the header"),
                Some(RowKind::Faulty(fault)) => self.account.reject(self.line(), fault, None),
            }
        }
    }

    fn decode(&mut self, record: &mut Record) -> bool {
        let mut malformed = None;
        let decoded = match &self.table {
            None => self.decoder.decode(self.lines.bytes(), record),
            Some((table, binding)) => match binding.read(table, &self.schema, record) {
                Err(reject) => Decoded::Rejected(reject),
                Ok(_) if binding.needs_decoder => {
                    self.json.clear();
                    binding.write_json(table, true, &mut self.json);
                    self.decoder.decode(&self.json, record)
                }
                Ok(hidden) => {
                    malformed = hidden;
                    self.schema.fold_unlisted(&mut record.values);
                    Decoded::Accepted
                }
            },
        };
        match decoded {
            Decoded::Accepted => {
                if let Some(reject) = malformed.or_else(|| self.decoder.malformed().cloned()) {
                    let line = self.line();
                    self.malformed.entry(reject.to_string()).or_insert((line, 0)).1 += 1;
                }
                self.note(record);
                return true;
            }
            Decoded::Skipped(Skip::Tombstone) => {
                self.account.skip("rows that are marked as deleted")
            }
            Decoded::Skipped(_) => self.account.skip(match self.decoder.filtered_change() {
                Some("updates") => {
                    "updates, which record.only leaves out so that no one's values are used twice"
                }
                Some(_) => "deletions, which record.only leaves out",
                None => "records that record.only leaves out",
            }),
            Decoded::Rejected(Reject { code, field }) => {
                self.account.reject(self.line(), RowFault::Record(code), field);
            }
        }
        false
    }

    /// Counts an accepted record in the file's usage summary.
    fn note(&mut self, record: &Record) {
        self.account.rows.used += 1;
        self.unseen.note(record);
        self.near_repeats.note(record, self.line());
        if let Some((table, binding)) = &self.table {
            let mut count = |odd| self.oddities.entry(odd).or_insert((table.row.line, 0)).1 += 1;
            table.row.oddities.iter().cloned().for_each(&mut count);
            binding.missing_marks(table, record, count);
        } else if self.account.columns.is_empty() && self.accepted() <= SEARCHED_FOR_KEYS {
            let tree = jsonl::parse(self.lines.bytes()).unwrap_or_default();
            let Some(root) = tree.pointer(&self.settings.root) else { return };
            jsonl::leaves(root, &mut Vec::new(), &mut |keys, _| {
                self.json_keys.extend((self.json_keys.len() < MAX_COLUMNS).then(|| keys.to_vec()));
            });
        }
    }

    /// What has become of the rows so far, and of the columns.
    pub fn account(&self) -> Account {
        let mut account = self.account.clone();
        if account.columns.is_empty() {
            account.columns = self.declared_columns();
        }
        if let Some((table, _)) = &self.table {
            account.warnings.extend(table.warnings.iter().cloned());
            let name = |column: usize| table.columns[column].name.clone();
            let oddities = self.oddities.iter();
            account.warnings.extend(oddities.map(|(odd, &tally)| odd.in_words(name, tally)));
        }
        account.warnings.extend(self.malformed.iter().map(|(fault, (line, rows))| {
            format!("a sensitive value was read as missing in {rows} of the rows, first on line {line}: {fault}")
        }));
        account.warnings.extend(self.near_repeats.warnings());
        let unseen = self.unseen.names().filter(|_| self.accepted() > 0);
        account.warnings.extend(unseen.map(|name| format!("no record has a value for {name:?}")));
        account
    }

    fn declared_columns(&self) -> Vec<ColumnUse> {
        let label = pointer_keys(&self.settings.label);
        let protected = self.settings.protected.iter().map(|protected| &protected.field);
        let (has_label, undeclared): (_, Vec<String>) = match &self.table {
            Some((table, binding)) => {
                (binding.label_place().is_some(), binding.unbound(table).cloned().collect())
            }
            None => {
                let fields = self.schema.fields().map(|(field, _)| field).chain(protected.clone());
                let sources = fields.flat_map(|field| field.sources());
                let read: Vec<_> = sources.chain([label.clone()]).collect();
                let is_read = |keys: &[String]| {
                    read.iter()
                        .any(|path| path.iter().zip(keys).all(|(a, b)| a == b || a == WILDCARD))
                };
                let others = self.json_keys.iter().filter(|keys| !is_read(keys));
                let name = |keys: &Vec<String>| {
                    if let [key] = &keys[..] { key.clone() } else { pointer(keys) }
                };
                (self.json_keys.contains(&label), others.map(name).collect())
            }
        };
        let fields = self.schema.fields().map(|(field, _)| ColumnUse {
            sensitive: field.sensitive,
            ..ColumnUse::new(&field.name, DeclaredType::from(field.kind).as_str(), "declared")
        });
        let label = has_label.then(|| ColumnUse::new(&self.settings.label, "label", "declared"));
        let undeclared =
            undeclared.iter().map(|name| ColumnUse::new(name, ColumnUse::LEFT_OUT, "not declared"));
        let protected =
            protected.map(|it| ColumnUse::new(&it.name, ColumnUse::PROTECTED, "declared"));
        fields.chain(protected).chain(label).chain(undeclared).collect()
    }

    pub fn name(&self) -> &str {
        self.lines.name()
    }

    /// The line on which the last row starts.
    pub fn line(&self) -> u64 {
        self.table.as_ref().map_or(self.lines.number(), |(table, _)| table.row.line)
    }

    /// The bytes that have been read.
    pub fn position(&self) -> u64 {
        self.lines.offset()
    }

    /// The bytes in the file, unless it is a pipe or compressed.
    pub fn size(&self) -> Option<u64> {
        self.size
    }

    pub fn accepted(&self) -> u64 {
        self.account.rows.used
    }

    pub fn rejected(&self) -> u64 {
        self.account.rows.rejected
    }

    /// The label's column in a flat copy of this file. None if the file is a table without the
    /// label.
    pub fn label_column(&self) -> Option<LabelColumn> {
        let place = match &self.table {
            Some((_, binding)) => binding.label_place()?,
            None => self.schema.fields().count(),
        };
        Some(LabelColumn { name: pointer_keys(&self.settings.label).join("."), place })
    }
}
