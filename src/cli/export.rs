//! `scarpd model export`

use std::io::IsTerminal;

use anyhow::{Result, bail};
use scarp::decision::StoredModel;
use scarp::snapshot::SnapshotError;
use scarpd_core::record::{FieldType, Text};
use scarpd_core::roles::decide::refuse_protected;
use scarpd_lab::review::to_sql;
use scarpd_lab::wording::steers;

use super::terminal::warn;
use crate::settings::{Invalid, Settings};

/// The rules as a query on `table`, under the pin's policy or else the settings'.
pub fn export(model: StoredModel, table: &str, settings: &Settings) -> Result<String> {
    let (policy, mut snapshot) = (model.policy(settings.policy()), model.snapshot);
    refuse_protected(&snapshot, &settings.record).map_err(|why| Invalid(why.to_string()))?;
    // An older snapshot lacks the lists of values, which its settings have.
    let categories = snapshot.fields.iter_mut().filter(|it| it.kind == FieldType::Category);
    for field in categories.filter(|field| field.values.is_none()) {
        let entry = settings.fields.iter().find(|entry| entry.name == field.name);
        let canonical = |value: &String| Text::from(scarp::Field::canonical(value));
        field.values = entry.map(|entry| entry.values.iter().map(canonical).collect());
    }
    snapshot.check_values().map_err(|why| Invalid(why.to_string()))?;
    let tests = snapshot.rules.iter().flat_map(|rule| &rule.when);
    let is_tested = |name: &String| tests.clone().any(|test| test.field == *name);
    let read = snapshot.fields.iter().filter(|field| field.required || is_tested(&field.name));
    for field in read.filter(|field| field.needs_settings) {
        if settings.fields.is_empty() {
            return Err(
                Invalid(SnapshotError::NeedsSettings(field.name.clone()).to_string()).into()
            );
        }
        warn(format!(
            "the query does not work {:?} out from a raw record: the table needs a column of that \
             name, with the value that the settings derive",
            field.name
        ));
    }
    let sql = to_sql(&snapshot, &policy, table)?;
    // The three dialects share no way to escape a control character in a string.
    if std::io::stdout().is_terminal() && sql.contains(|c| c != '\n' && steers(c)) {
        bail!("a name or a label holds a control character: send the query to a file or a pipe");
    }
    if snapshot.rules_left_out > 0 {
        warn(format!(
            "{} rules did not fit in the snapshot, and are left out",
            snapshot.rules_left_out
        ));
    }
    Ok(sql)
}
