//! Decodes one raw message straight into a [`Record`].

use super::{
    Code, FieldType, Paths, Record, RecordSettings, Reject, Schema, Text, Value, framing, limits,
    pointer_keys,
};

/// Why a message is counted and passed over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Skip {
    Tombstone,
    /// `record.only` leaves it out.
    Filtered,
    /// A late label whose id `labels.sample` leaves out.
    NotSampled,
    /// A message on the privacy topic that scarpd did not write.
    Foreign,
}

impl Skip {
    pub const ALL: [Self; 4] = [Self::Tombstone, Self::Filtered, Self::NotSampled, Self::Foreign];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Tombstone => "tombstone",
            Self::Filtered => "filtered",
            Self::NotSampled => "not_sampled",
            Self::Foreign => "foreign",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decoded {
    Accepted,
    Skipped(Skip),
    Rejected(Reject),
}

#[derive(Clone, Copy)]
enum Target {
    Number(usize),
    Category(usize),
    Id(usize),
    Label,
    Root,
    Only,
}

pub struct Decoder {
    paths: Paths<Target>,
    schema: Schema,
    label: String,
    only: Option<Vec<String>>,
    /// The last key of each number's path.
    number_keys: Vec<String>,
}

impl Decoder {
    /// The settings must have passed [`RecordSettings::check`].
    pub fn new(settings: &RecordSettings, schema: &Schema) -> Self {
        let root = pointer_keys(&settings.root);
        let mut paths = Paths::default();
        paths.add(&root, Target::Root);
        paths.add(root.iter().chain(&pointer_keys(&settings.label)), Target::Label);
        for (field, slot) in schema.fields() {
            let target = match field.kind {
                FieldType::Number => Target::Number(slot),
                FieldType::Category => Target::Category(slot),
                FieldType::Id => Target::Id(slot),
            };
            paths.add(root.iter().chain(&field.keys()), target);
        }
        if let Some(only) = &settings.only {
            paths.add(pointer_keys(&only.path), Target::Only);
        }
        let last_keys = schema.numbers().iter().map(|field| field.keys().pop().unwrap_or_default());
        Self {
            paths,
            schema: schema.clone(),
            label: settings.label.clone(),
            only: settings.only.as_ref().map(|only| only.values.clone()),
            number_keys: last_keys.collect(),
        }
    }

    /// `record` is whole only if the message is accepted.
    pub fn decode(&mut self, message: &[u8], record: &mut Record) -> Decoded {
        match framing::text(message).and_then(|json| self.read(json, record)) {
            Ok(decoded) => decoded,
            Err(code) => Decoded::Rejected(framing::explain(message, code).into()),
        }
    }

    fn read(&mut self, json: &str, record: &mut Record) -> Result<Decoded, Code> {
        record.clear(&self.schema);
        let (mut wanted, mut rooted, mut known) = (self.only.is_none(), false, false);
        let mut text_bytes = 0;
        // The walk goes on past a bad field, as `only` may yet leave the record out.
        let mut fault = None;
        self.paths.walk(json, |target, value| {
            let mut store = |place: &mut Option<Text>| {
                *place = value.text()?;
                text_bytes += place.as_ref().map_or(0, Text::len);
                if text_bytes > limits::RECORD_TEXT_BYTES { Err(Code::TextTooLong) } else { Ok(()) }
            };
            let read = match target {
                Target::Number(slot) => match value {
                    Value::Text(text)
                        if !text.is_empty()
                            && text.len().is_multiple_of(4)
                            && framing::declares_decimal(json, &self.number_keys[slot]) =>
                    {
                        Err(Code::Base64Decimal)
                    }
                    _ => value.number().map(|number| record.values.numbers[slot] = number),
                },
                Target::Category(slot) => store(&mut record.values.categories[slot]),
                Target::Id(slot) => store(&mut record.ids[slot]),
                Target::Label => store(&mut record.label),
                Target::Root => return rooted = matches!(value, Value::Nested(_)),
                Target::Only => {
                    let mut values = self.only.iter().flatten();
                    return wanted = values.any(|allowed| value.as_str() == Some(allowed));
                }
            };
            known = true;
            if let Err(code) = read {
                fault.get_or_insert((target, code));
            }
        })?;
        Ok(match fault {
            _ if !wanted => Decoded::Skipped(Skip::Filtered),
            Some((target, code)) => Decoded::Rejected(Reject::of_field(code, self.name(target))),
            None if !rooted => Decoded::Rejected(Code::NoRoot.into()),
            None if !known => Decoded::Rejected(Code::NoKnownField.into()),
            None => Decoded::Accepted,
        })
    }

    fn name(&self, target: Target) -> &str {
        match target {
            Target::Number(slot) => &self.schema.numbers()[slot].name,
            Target::Category(slot) => &self.schema.categories()[slot].name,
            Target::Id(slot) => &self.schema.ids()[slot].name,
            Target::Label | Target::Root | Target::Only => &self.label,
        }
    }
}
