//! The records that every contender is given, and scarpd's settings for them.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use scarpd::settings::Settings;
use scarpd_core::record::json::FlatWriter;
use scarpd_core::record::{Field, FieldType, Record, Schema};
use scarpd_lab::dataset::generate::{Generator, GeneratorSettings, LABEL, Stream};
use scarpd_lab::dataset::{Reader, Source};
use serde_json::json;

use crate::applicants::Applicants;
use crate::encoding::Encoding;
use crate::process::time;

/// The name of the key's file, in the contender's folder.
pub const KEY_FILE: &str = "key";

enum Origin {
    Stream(GeneratorSettings),
    Applicants,
    /// A file's records, which are repeated as often as needed.
    File(Vec<Record>),
}

pub struct Workload {
    origin: Origin,
    pub schema: Schema,
    label: String,
    pub is_synthesized: bool,
    /// Whether each raw record gets a decision too.
    pub decides: bool,
    /// For records that are not JSON: their encoding, and the URL of its registry.
    encoding: Option<(Encoding, String)>,
}

impl Workload {
    fn new(origin: Origin, schema: Schema) -> Self {
        let label = LABEL.into();
        Self { origin, schema, label, is_synthesized: false, decides: false, encoding: None }
    }

    fn of_stream(stream: GeneratorSettings) -> Self {
        let schema = generator(&stream).schema().clone();
        Self::new(Origin::Stream(stream), schema)
    }

    /// The label depends on neither sensitive field, so `block` leaves something to learn.
    pub fn agrawal() -> Self {
        Self::of_stream(GeneratorSettings::new(Stream::Agrawal)).hiding(&["salary", "commission"])
    }

    /// The last `hidden` fields are the sensitive ones.
    pub fn tiles(fields: usize, labels: usize, hidden: usize, noise: f64) -> Self {
        let (fields, labels) = (Some(fields), Some(labels));
        let tiles = GeneratorSettings::new(Stream::Tiles);
        let plain = Self::of_stream(GeneratorSettings { fields, labels, noise, ..tiles });
        let last = plain.schema.numbers().iter().rev().take(hidden);
        let names: Vec<_> = last.map(|field| field.name.clone()).collect();
        plain.hiding(&names)
    }

    /// What users run: `synthesize`, and a decision for each record.
    pub fn applicants() -> Self {
        Self { decides: true, ..Self::new(Origin::Applicants, Applicants::schema()).synthesized() }
    }

    /// As [`applicants`](Self::applicants), on a file whose fields `scarpd init` works out.
    pub fn file(scarpd: &Path, path: &Path, label: &str, sensitive: &str) -> Result<Self> {
        let folder = tempfile::TempDir::new()?;
        let mut init = Command::new(scarpd);
        init.current_dir(&folder).arg("init").arg(path.canonicalize()?);
        init.args(["--label", label, "--sensitive", sensitive, "--method", "synthesize"]);
        let settings = Settings::parse(&time(init.args(["--secret-file", KEY_FILE]))?.1, [])?;
        let schema = settings.schema()?;
        ensure!(schema.ids().is_empty(), "remove the ids from {path:?}: its records are repeated");
        let mut reader = Reader::new(Source::new(path).open(&[])?, &settings.record, &schema)?;
        let (mut records, mut record) = (Vec::new(), Record::default());
        while reader.next(&mut record)? {
            records.extend(record.label.is_some().then(|| record.clone()));
        }
        // Older binaries need the range of each sensitive number.
        let ranged = schema.fields().map(|(field, slot)| {
            let values = || records.iter().map(|record| record.values.numbers[slot]);
            let seen = || [f64::min, f64::max].map(|pick| values().fold(f64::NAN, pick));
            let is_needed = field.sensitive && field.kind == FieldType::Number;
            Field { range: field.range.or_else(|| is_needed.then(seen)), ..field.clone() }
        });
        let schema = Schema::new(ranged.collect()).map_err(anyhow::Error::msg)?;
        let plain = Self::new(Origin::File(records), schema).synthesized();
        Ok(Self { label: label.into(), decides: true, ..plain })
    }

    fn hiding(self, names: &[impl AsRef<str>]) -> Self {
        let marked = self.schema.fields().map(|(field, _)| Field {
            sensitive: names.iter().any(|name| name.as_ref() == field.name),
            ..field.clone()
        });
        Self { schema: Schema::new(marked.collect()).expect("the names are unchanged"), ..self }
    }

    pub fn synthesized(self) -> Self {
        Self { is_synthesized: true, ..self }
    }

    pub fn encoded(self, encoding: Encoding) -> Result<Self> {
        Ok(Self { encoding: Some((encoding, encoding.serve(&self.schema)?)), ..self })
    }

    /// How many different records there are. None if they never repeat.
    pub fn distinct(&self) -> Option<usize> {
        if let Origin::File(records) = &self.origin { Some(records.len()) } else { None }
    }

    /// A function that overwrites its argument with the next record.
    pub fn source(&self) -> Box<dyn FnMut(&mut Record)> {
        match &self.origin {
            Origin::Stream(stream) => {
                let mut generator = generator(stream);
                Box::new(move |record| generator.next(record))
            }
            Origin::Applicants => {
                let mut applicants = Applicants::new();
                Box::new(move |record| applicants.next(record))
            }
            Origin::File(records) => {
                let (records, mut places) = (records.clone(), (0..records.len()).cycle());
                Box::new(move |record| record.clone_from(&records[places.next().unwrap_or(0)]))
            }
        }
    }

    pub fn first(&self, count: usize) -> Vec<Record> {
        let mut records = vec![Record::default(); count];
        records.iter_mut().for_each(self.source());
        records
    }

    pub fn records(&self) -> Records {
        Records {
            source: self.source(),
            writer: FlatWriter::new(&self.schema, &self.label),
            encoding: self.encoding.as_ref().map(|(encoding, _)| *encoding),
            record: Record::default(),
            bytes: Vec::new(),
            padding: 0,
        }
    }

    /// The rival's settings, as JSON. MOA must know every category's values in advance.
    pub fn rival_settings(&self) -> String {
        let sample = self.first(10_000);
        let numbers = self.schema.numbers();
        let names: Vec<_> = numbers.iter().map(|field| &field.name).collect();
        let categories = self.schema.categories().iter().enumerate().map(|(slot, field)| {
            let values = sample.iter().filter_map(|record| record.values.categories[slot].as_ref());
            json!({ "name": field.name, "values": BTreeSet::from_iter(values) })
        });
        let labels = BTreeSet::from_iter(sample.iter().filter_map(|it| it.label.as_ref()));
        // The rival has nothing like `synthesize`, so it is then given the raw values.
        let averaged =
            (0..numbers.len()).filter(|&at| numbers[at].sensitive && !self.is_synthesized);
        let settings = json!({
            "numbers": names,
            "categories": Vec::from_iter(categories),
            "label": { "name": self.label, "values": labels },
            "averaged": Vec::from_iter(averaged),
        });
        settings.to_string()
    }

    /// The defaults, apart from what has none.
    pub fn settings(&self, brokers: &str, application: &str) -> String {
        let mut toml = format!(
            "kafka = {{ brokers = {brokers:?}, application_id = {application:?} }}\n\
             record.label = {:?}\n",
            self.label
        );
        _ = match self.is_synthesized {
            true => writeln!(
                toml,
                "perturb = {{ method = \"synthesize\", epsilon = 1.0, secret_file = {KEY_FILE:?} }}"
            ),
            false => writeln!(toml, "perturb.method = \"block\""),
        };
        if self.decides {
            toml.push_str("decide.require_pin = false\n");
        }
        if let Some((_, url)) = &self.encoding {
            _ = writeln!(toml, "registry.url = {url:?}");
        }
        let schema = &self.schema;
        for (kind, fields) in [("number", schema.numbers()), ("category", schema.categories())] {
            for Field { name, sensitive, range, values, .. } in fields {
                _ = writeln!(toml, "[[fields]]\nname = {name:?}\ntype = {kind:?}");
                _ = writeln!(toml, "sensitive = {sensitive}");
                if let Some(range) = range.filter(|_| *sensitive && self.is_synthesized) {
                    _ = writeln!(toml, "range = {range:?}");
                }
                if !values.is_empty() {
                    _ = writeln!(toml, "values = {}", json!(values));
                }
            }
        }
        toml
    }
}

fn generator(stream: &GeneratorSettings) -> Generator {
    Generator::new(stream).expect("the workloads' options fit their streams")
}

pub struct Records {
    source: Box<dyn FnMut(&mut Record)>,
    writer: FlatWriter,
    record: Record,
    encoding: Option<Encoding>,
    bytes: Vec<u8>,
    /// The spaces after each record.
    pub padding: usize,
}

impl Records {
    pub fn next(&mut self) -> &[u8] {
        (self.source)(&mut self.record);
        self.bytes.clear();
        match self.encoding {
            Some(encoding) => encoding.write(&self.record, &mut self.bytes),
            None => self.writer.write(&self.record, &mut self.bytes),
        }
        self.bytes.resize(self.bytes.len() + self.padding, b' ');
        &self.bytes
    }
}
