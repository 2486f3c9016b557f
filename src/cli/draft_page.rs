//! The commented settings that `scarpd init` writes.

use std::fmt::{self, Write as _};

use scarp::LearnerKind;
use scarpd_core::perturb::MethodKind;
use scarpd_core::record::{DeclaredType, FieldSettings, Schema};
use scarpd_core::stage::{DecideSettings, LabelSettings};
use scarpd_lab::dataset::infer::Draft;
use scarpd_lab::wording::{count, printable, steers};
use toml_writer::{ToTomlValue, TomlStringBuilder};

use crate::settings::Settings;

pub const SECRET_FILE: &str = "scarpd.secret";

/// A TOML string on one line, which is safe in a comment and on a terminal too.
pub fn quoted(text: &str) -> String {
    let basic = TomlStringBuilder::new(text).as_basic().to_toml_value();
    let escaped = |c: char| if steers(c) { format!("\\u{:04X}", c as u32) } else { c.to_string() };
    basic.chars().map(escaped).collect()
}

pub struct Page<'a> {
    pub settings: &'a Settings,
    pub schema: &'a Schema,
    pub draft: &'a Draft,
    /// The fields whose range the user gave.
    pub ranged: Vec<&'a str>,
}

impl fmt::Display for Page<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Settings { kafka, learner, http, .. } = self.settings;
        if self.settings.perturb.synthesizes() && self.schema.person().is_none() {
            writeln!(
                out,
                "# The privacy claim is for each record. If one person can have many records, name"
            )?;
            writeln!(out, "# their id in record.person.")?;
        }
        writeln!(
            out,
            "# Drafted by `scarpd init` from {} records.",
            count(self.draft.rows as u64)
        )?;
        writeln!(out, "# Check each field below, then run `scarpd validate -c FILE`.")?;
        writeln!(out, "\n[kafka]\nbrokers = {}", quoted(&kafka.brokers))?;
        writeln!(
            out,
            "# Names the consumer groups, and the topics: {}.raw and so on.",
            kafka.application_id.escape_debug()
        )?;
        writeln!(out, "application_id = {}", quoted(&kafka.application_id))?;
        writeln!(
            out,
            "\n[topics]\n# The topic that your records are on, if they are on one already."
        )?;
        optional(out, "raw", self.settings.topics.raw.as_deref().map(quoted), &quoted("my-topic"))?;
        self.connections(out)?;
        self.record(out)?;
        self.perturb(out)?;
        writeln!(
            out,
            "\n[learner]\n# scarp, scarp-paper or hoeffding. `scarpd evaluate` scores each."
        )?;
        writeln!(out, "kind = \"{}\"", learner.kind)?;
        writeln!(out, "# The number of models. Raw partition p feeds model p mod shards.")?;
        writeln!(out, "shards = {}", learner.shards)?;
        self.labels(out)?;
        self.decide(out)?;
        writeln!(out, "\n[http]\n# Serves /metrics, /healthz, /readyz and /model.")?;
        writeln!(out, "listen = {}", quoted(&http.listen.to_string()))?;
        self.fields(out)
    }
}

/// A key with its value, or commented out with an example.
fn optional(
    out: &mut impl fmt::Write,
    key: &str,
    value: Option<String>,
    example: &str,
) -> fmt::Result {
    match value {
        Some(value) => writeln!(out, "{key} = {value}"),
        None => writeln!(out, "# {key} = {example}"),
    }
}

impl Page<'_> {
    fn connections(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Settings { registry, .. } = self.settings;
        let Some(registry) = registry else { return Ok(()) };
        writeln!(out, "\n[registry]\nurl = {}", quoted(&registry.url))?;
        registry
            .username
            .iter()
            .try_for_each(|name| writeln!(out, "username = {}", quoted(name)))?;
        for (key, file) in [
            ("password_file", &registry.password_file),
            ("token_file", &registry.token_file),
            ("ca_file", &registry.ca_file),
            ("cert_file", &registry.cert_file),
            ("key_file", &registry.key_file),
        ] {
            file.iter()
                .try_for_each(|it| writeln!(out, "{key} = {}", quoted(&it.to_string_lossy())))?;
        }
        let ids: Vec<_> = registry.reject_ids.iter().map(|id| quoted(&id.to_string())).collect();
        if ids.is_empty() { Ok(()) } else { writeln!(out, "reject_ids = [{}]", ids.join(", ")) }
    }

    fn record(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let record = &self.settings.record;
        writeln!(out, "\n[record]\nlabel = {}", quoted(&record.label))?;
        if let Some(label) = record.positive.as_ref().or(self.draft.positive.as_ref()) {
            writeln!(out, "# The label that scores and thresholds are about.")?;
            writeln!(out, "positive = {}", quoted(label))?;
        }
        if !record.root.is_empty() {
            writeln!(
                out,
                "# Where the record lies in its envelope.\nroot = {}",
                quoted(&record.root)
            )?;
        }
        if let Some(only) = &record.only {
            let values: Vec<_> = only.values.iter().map(|value| quoted(value)).collect();
            writeln!(
                out,
                "# Other messages, such as updates and deletions, are counted and skipped."
            )?;
            writeln!(
                out,
                "only = {{ path = {}, in = [{}] }}",
                quoted(&only.path),
                values.join(", ")
            )?;
        }
        if let Some(id) = self.schema.ids().first() {
            writeln!(out, "# Keys the outputs by an id.")?;
            optional(out, "key_field", record.key_field.as_deref().map(quoted), &quoted(&id.name))?;
            if self.settings.perturb.synthesizes() {
                writeln!(
                    out,
                    "# The id that says whose record it is, so that epsilon holds for each person."
                )?;
                optional(out, "person", record.person.as_deref().map(quoted), &quoted(&id.name))?;
            }
        }
        Ok(())
    }

    fn perturb(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let perturb = &self.settings.perturb;
        let method = perturb.method.unwrap_or(MethodKind::Synthesize);
        writeln!(out, "\n[perturb]")?;
        writeln!(
            out,
            "# synthesize, block, microaggregate or sliding. `scarpd audit` shows what each discloses."
        )?;
        match perturb.method {
            Some(_) => writeln!(out, "method = \"{method}\"\nwindow = {}", perturb.window())?,
            None => writeln!(out, "# method = \"{method}\"")?,
        }
        if method == MethodKind::Block {
            writeln!(
                out,
                "# Adds noise for differential privacy. Needs a key and each sensitive range."
            )?;
            optional(
                out,
                "epsilon",
                perturb.epsilon.map(|epsilon| epsilon.to_toml_value()),
                "1.0",
            )?;
        } else if let Some(budget) = perturb.budget() {
            writeln!(
                out,
                "# For each record, all its sensitive fields together. Lower is more private."
            )?;
            writeln!(out, "epsilon = {}", budget.epsilon.to_toml_value())?;
            perturb.delta.iter().try_for_each(|delta| writeln!(out, "delta = {delta:e}"))?;
            if self.schema.person().is_some() {
                writeln!(out, "max_records_per_person = {}", budget.records_per_person)?;
            }
        } else if method == MethodKind::Microaggregate {
            writeln!(
                out,
                "# The records among which similar ones are sought.\nbatch = {}",
                perturb.batch()
            )?;
        }
        writeln!(
            out,
            "# The key for sealed records and hashed ids. Keep it secret, and keep a copy."
        )?;
        let file = perturb.secret_file.as_ref().map(|path| quoted(&path.to_string_lossy()));
        optional(out, "secret_file", file, &quoted(SECRET_FILE))
    }

    fn labels(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            out,
            "\n# For labels that come after their records, on the labels topic, each with an id."
        )?;
        let example = LabelSettings::new(self.schema.ids().first().map_or("id", |id| &id.name));
        let labels = self.settings.labels.as_ref().unwrap_or(&example);
        let mark = if self.settings.labels.is_some() { "" } else { "# " };
        writeln!(out, "{mark}[labels]\n{mark}id = {}", quoted(&labels.id))?;
        writeln!(out, "{mark}max_pending = {}", labels.max_pending)
    }

    fn decide(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            out,
            "\n# Decides on each raw record at once. Restrict the decisions topic like the raw one."
        )?;
        let mark = if self.settings.decide.is_some() { "" } else { "# " };
        let decide = self.settings.decide.clone().unwrap_or_default();
        writeln!(
            out,
            "{mark}[decide]\n# Serves POST /predict. Any address but a loopback one needs the token."
        )?;
        let address = |address: std::net::SocketAddr| quoted(&address.to_string());
        optional(
            out,
            "listen",
            decide.listen.map(address),
            &address(DecideSettings::USUAL_ADDRESS),
        )?;
        let token = decide.token_file.map(|path| quoted(&path.to_string_lossy()));
        optional(out, "token_file", token, &quoted("scarpd.token"))?;
        for (key, path) in [("cert_file", decide.cert_file), ("key_file", decide.key_file)] {
            path.iter().try_for_each(|path| {
                writeln!(out, "{key} = {}", quoted(&path.to_string_lossy()))
            })?;
        }
        writeln!(out, "# Answers record.positive from this probability on. A pin keeps its own.")?;
        optional(out, "threshold", decide.threshold.map(|it| format!("{it:?}")), "0.2")?;
        writeln!(out, "# With true, only a model that `scarpd model pin` has approved decides.")?;
        writeln!(out, "{mark}require_pin = {}", decide.require_pin)
    }

    fn fields(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            out,
            "\n# Only these fields are published, and as they are unless they are sensitive. With"
        )?;
        let hidden = match self.settings.perturb.method {
            None | Some(MethodKind::Synthesize) => "a number or a category is drawn anew",
            Some(_) => "a number becomes its window's mean",
        };
        writeln!(out, "# `sensitive = true` {hidden}, and an id a keyed hash.")?;
        writeln!(
            out,
            "# Decisions still use it. With `protected = true` a field is only reported on."
        )?;
        if self.settings.learner.kind == LearnerKind::ScarpPaper {
            writeln!(out, "# A drafted range is a guess from the sample: put in the true limits.")?;
        }
        for column in &self.draft.columns {
            // The options may have changed the entry since it was drafted.
            if let Some(field) = self.settings.fields.iter().find(|it| it.name == column.name) {
                write!(out, "\n{}", self.field(field)?)?;
                continue;
            }
            writeln!(
                out,
                "\n# {} is left out, as {}.",
                quoted(&column.name),
                printable(&column.why)
            )?;
            if let Some(alternative) = &column.alternative {
                writeln!(
                    out,
                    "# To use it without publishing its values as they are, add this entry:"
                )?;
                self.field(alternative)?.lines().try_for_each(|line| writeln!(out, "# {line}"))?;
            }
        }
        Ok(())
    }

    fn field(&self, field: &FieldSettings) -> Result<String, fmt::Error> {
        let mut entry = format!("[[fields]]\nname = {}\n", quoted(&field.name));
        let comment = match field.kind {
            _ if field.protected => " # never published, learnt from or used in a decision",
            DeclaredType::Id if field.sensitive => {
                " # published as a keyed hash, and never learnt from"
            }
            DeclaredType::Id => " # published as it is, and never learnt from",
            DeclaredType::Time => " # only its parts are published",
            DeclaredType::Number | DeclaredType::Category => "",
        };
        writeln!(entry, "type = \"{}\"{comment}", field.kind.as_str())?;
        let parts: Vec<_> = field.parts.iter().map(|part| quoted(part.as_str())).collect();
        let values: Vec<_> = field.values.iter().map(|value| quoted(value)).collect();
        let groups: Vec<_> = field.groups.iter().map(|cut| cut.to_toml_value()).collect();
        let keys = [
            ("path", field.path.as_deref().map(quoted)),
            ("scale", field.scale.map(|scale| scale.to_string())),
            ("unit", field.unit.map(|unit| quoted(unit.as_str()))),
            ("parts", (!parts.is_empty()).then(|| format!("[{}]", parts.join(", ")))),
            ("aggregate", field.aggregate.map(|it| serde_json::json!(it).to_string())),
            ("sensitive", field.sensitive.then(|| "true".into())),
            ("values", (!values.is_empty()).then(|| format!("[{}]", values.join(", ")))),
            ("monotone", field.monotone.map(|it| serde_json::json!(it).to_string())),
            ("required", field.required.map(|required| required.to_string())),
            ("protected", field.protected.then(|| "true".into())),
            ("groups", (!groups.is_empty()).then(|| format!("[{}]", groups.join(", ")))),
        ];
        for (key, value) in keys {
            value.map_or(Ok(()), |value| writeln!(entry, "{key} = {value}"))?;
        }
        let is_needed = self.settings.learner.kind == LearnerKind::ScarpPaper
            || self.ranged.contains(&field.name.as_str());
        if let Some([low, high]) = field.range.filter(|_| is_needed) {
            writeln!(entry, "range = [{low:?}, {high:?}]")?;
        }
        Ok(entry)
    }
}
