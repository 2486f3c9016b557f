//! Loads the settings from the file, then the environment, then `--set`. An error names the key,
//! and never its value.

use std::path::Path;

use config::{Config, ConfigError, File, FileFormat, Value};
use scarpd_core::perturb::MethodKind;

use super::{Invalid, Settings};

const ENVIRONMENT_PREFIX: &str = "SCARPD__";
/// The allowed values of each enum setting, listed by the suffix of the setting's key.
pub(super) const CHOICES: [(&str, &[&str]); 11] = [
    ("].type", &["number", "category", "id", "time"]),
    ("].aggregate", &["count", "sum", "min", "max"]),
    ("].monotone", &["increasing", "decreasing"]),
    ("].unit", &["days", "seconds", "milliseconds", "microseconds", "nanoseconds"]),
    ("].span.in", &["seconds", "minutes", "hours", "days", "years"]),
    ("].parts[0]", &["hour", "weekday", "day", "month"]),
    ("kafka.start", &["earliest", "latest"]),
    ("perturb.method", MethodKind::NAMES),
    ("learner.kind", &["scarp", "scarp-paper", "hoeffding"]),
    ("log.level", &["error", "warn", "info", "debug", "trace"]),
    ("log.format", &["text", "json"]),
];

impl Settings {
    /// Reads the file if there is one, then the environment, then the overrides.
    pub fn load(file: Option<&Path>, overrides: &[String]) -> Result<Self, Invalid> {
        Self::of(Self::read_sources(file, overrides)?)
    }

    /// Only the keys that those sources set, without any default. They may hold secrets.
    pub fn given(file: Option<&Path>, overrides: &[String]) -> Result<serde_json::Value, Invalid> {
        as_json(Self::read_sources(file, overrides)?)
    }

    /// The keys that this text sets.
    pub fn given_in(toml: &str) -> Result<serde_json::Value, Invalid> {
        as_json(Self::merge(toml, [])?)
    }

    fn read_sources(file: Option<&Path>, overrides: &[String]) -> Result<Config, Invalid> {
        let toml = match file {
            Some(path) => std::fs::read_to_string(path).map_err(|error| {
                Invalid(format!("cannot read the settings in {path:?} as UTF-8 text: {error}"))
            })?,
            None => String::new(),
        };
        let environment = std::env::vars_os().filter_map(|(name, value)| {
            let key = name.to_str()?.strip_prefix(ENVIRONMENT_PREFIX)?.replace("__", ".");
            Some(format!("{}={}", key.to_lowercase(), value.to_string_lossy()))
        });
        Self::merge(&toml, environment.chain(overrides.iter().cloned()))
    }

    /// Each override is `KEY=VALUE`, and a later one wins.
    pub fn parse(toml: &str, overrides: impl IntoIterator<Item = String>) -> Result<Self, Invalid> {
        Self::of(Self::merge(toml, overrides)?)
    }

    fn merge(toml: &str, overrides: impl IntoIterator<Item = String>) -> Result<Config, Invalid> {
        let mut builder = Config::builder().add_source(File::from_str(toml, FileFormat::Toml));
        for assignment in overrides {
            let Some((key, value)) = assignment.split_once('=') else {
                return Err(Invalid("--set takes KEY=VALUE, as in perturb.window=10".into()));
            };
            let unknown = || Invalid(format!("{key:?} is not the key of a setting"));
            // Refuse a long index, since the config crate would grow the list to reach it.
            if key.split('[').skip(1).any(|index| index.find(']').is_none_or(|digits| digits > 3)) {
                return Err(unknown());
            }
            builder =
                builder.set_override(key.trim(), override_value(value)).map_err(|_| unknown())?;
        }
        builder.build().map_err(|error| Invalid(syntax_error(&error)))
    }

    fn of(config: Config) -> Result<Self, Invalid> {
        let mut settings: Self = serde_path_to_error::deserialize(config)
            .map_err(|error| Invalid(key_error(&error.path().to_string(), error.inner())))?;
        settings.apply_defaults();
        Ok(settings)
    }
}

fn as_json(config: Config) -> Result<serde_json::Value, Invalid> {
    config.try_deserialize().map_err(|error| Invalid(syntax_error(&error)))
}

/// A list or a table is TOML. Anything else is text, which the key's type then converts.
fn override_value(text: &str) -> Value {
    let as_toml = || {
        let source = File::from_str(&format!("value = {text}"), FileFormat::Toml);
        Config::builder().add_source(source).build().ok()?.get("value").ok()
    };
    text.starts_with(['[', '{']).then(as_toml).flatten().unwrap_or_else(|| text.into())
}

/// Describes a syntax error without the line that the parser quotes, which may hold a password.
fn syntax_error(error: &ConfigError) -> String {
    let message = error.to_string();
    let lines = message.lines().filter(|line| !line.is_empty() && !line.contains(" |"));
    format!("the settings are not valid: {}", lines.collect::<Vec<_>>().join(": "))
}

fn key_error(key: &str, error: &ConfigError) -> String {
    match error {
        ConfigError::At { error, .. } => key_error(key, error),
        ConfigError::Type { expected, .. } => format!("the setting {key} must be {expected}"),
        ConfigError::Message(message) if message.starts_with("unknown field") => {
            // serde lists the unknown name, then the known ones, each between backticks.
            let mut names = message.split('`').skip(1).step_by(2);
            let unknown = names.next().unwrap_or_default();
            let table = key.strip_suffix(unknown).unwrap_or_default();
            let likeness = |known: &&str| strsim::jaro_winkler(&unknown.to_lowercase(), known);
            let nearest = names.max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
            let hint =
                if table.is_empty() { ". A key needs its table: perturb.window" } else { "" };
            let nearest = nearest.unwrap_or("none");
            format!("there is no setting {key}: the nearest is {table}{nearest}{hint}")
        }
        // The config crate's error omits the enum's allowed values, so look them up here.
        ConfigError::Message(message) if message.starts_with("enum ") => {
            let in_list = key.rsplit_once('[').filter(|_| key.ends_with(']'));
            let listed = in_list.map_or(key.to_owned(), |(list, _)| format!("{list}[0]"));
            let choices = CHOICES.iter().find(|(end, _)| listed.ends_with(end));
            let choices = choices.map_or("another word".into(), |(_, words)| words.join(", "));
            format!("the setting {key} takes one of: {choices}")
        }
        _ => format!("the setting {key} is wrong: {error}"),
    }
}
