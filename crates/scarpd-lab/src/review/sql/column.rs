//! Reads a table's column in SQL as the decoder reads a record's value, whatever the column's type.

use std::collections::BTreeSet;

use scarpd_core::record::{Field, OTHER, Text};

use super::{name, text};

/// True on SQLite alone, which has no booleans: it stores them as 0 and 1.
const IS_SQLITE: &str = "CAST(1 = 1 AS TEXT) = '1'";
/// How the engines, and Debezium, spell what is not a finite number. It is all in lower case.
const NOT_FINITE: [&str; 10] = [
    "",
    "nan",
    "-nan",
    "inf",
    "-inf",
    "infinity",
    "-infinity",
    "9.0e+999",
    "-9.0e+999",
    "__debezium_unavailable_value",
];

fn list<T: AsRef<str>>(values: impl IntoIterator<Item = T>) -> String {
    Vec::from_iter(values.into_iter().map(|value| text(value.as_ref()))).join(", ")
}

/// Whether a category's value would be read as missing, unless the model is known to have it.
pub fn is_missing_mark(value: &str) -> bool {
    NOT_FINITE.iter().any(|mark| mark.eq_ignore_ascii_case(value))
}

/// The column as a double, or NULL. PostgreSQL and DuckDB sort NaN above every number, so it must
/// not reach a comparison.
///
/// Going through text turns a 32-bit 0.1 into 0.1 and not 0.10000000149. SQLite has no such floats,
/// and its text would lose digits.
pub fn number(field: &str) -> String {
    let column = format!("source.{}", name(field));
    let written = format!("CAST({column} AS TEXT)");
    format!(
        "CASE WHEN LOWER(TRIM({written})) IN ({}) THEN NULL WHEN {IS_SQLITE} THEN CAST({column} AS \
         DOUBLE PRECISION) ELSE CAST({written} AS DOUBLE PRECISION) END",
        list(NOT_FINITE)
    )
}

/// The column as text, or NULL. A value that the rules have `tested` comes in its
/// [canonical](Field::canonical) spelling. If any are `listed`, the others come as [`OTHER`].
pub fn category<'a>(
    field: &str,
    tested: impl Iterator<Item = &'a Text>,
    listed: &'a [Text],
) -> String {
    let written = format!("CAST(source.{} AS TEXT)", name(field));
    let known: BTreeSet<&str> = tested.chain(listed).map(Text::as_str).collect();
    let is_known = |mark: &str| known.iter().any(|value| value.eq_ignore_ascii_case(mark));
    let missing = list(NOT_FINITE.into_iter().filter(|mark| !is_known(mark)));
    let mut arms = vec![format!("{written} IS NULL OR LOWER({written}) IN ({missing}) THEN NULL")];
    let ignores_case = |value: &&str| {
        let capitals = value.to_uppercase();
        capitals != *value && Field::canonical(&capitals) == *value
    };
    let caseless = list(known.iter().copied().filter(ignores_case));
    if !caseless.is_empty() {
        arms.push(format!("LOWER({written}) IN ({caseless}) THEN LOWER({written})"));
    }
    for (flag, stored) in [("true", "1"), ("false", "0")] {
        if known.contains(flag) && !known.contains(stored) {
            arms.push(format!("{IS_SQLITE} AND {written} = '{stored}' THEN '{flag}'"));
        }
    }
    let is_number = |value: &&str| {
        value.contains('.') && Field::canonical(&format!("{value}0")) == *value
            || Field::canonical(&format!("{value}.0")) == *value
    };
    let numbers = Vec::from_iter(known.iter().copied().filter(is_number));
    for number in &numbers {
        let spellings = list(float_spellings(number));
        if !spellings.is_empty() {
            arms.push(format!("LOWER({written}) IN ({spellings}) THEN {}", text(number)));
        }
    }
    if !numbers.is_empty() {
        let trimmed = format!("RTRIM(RTRIM({written}, '0'), '.')");
        arms.push(format!(
            "{written} LIKE '%.%0' AND {trimmed} IN ({}) THEN {trimmed}",
            list(numbers)
        ));
    }
    let rest = match listed {
        [] => written,
        _ => {
            arms.push(format!("{written} IN ({}) THEN {written}", list(listed)));
            text(OTHER)
        }
    };
    format!("CASE WHEN {} ELSE {rest} END", arms.join(" WHEN "))
}

/// How the engines may write this number from a float column, other than with trailing zeros.
fn float_spellings(number: &str) -> Vec<String> {
    let float: f64 = number.parse().unwrap_or_default();
    let scientific = format!("{float:e}");
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or_default();
    let exponent: i32 = exponent.parse().unwrap_or_default();
    let spellings = match exponent {
        _ if float == 0.0 => vec!["-0".into(), "-0.0".into()],
        -4..6 => Vec::new(),
        _ => ["", ".0"].map(|zero| format!("{mantissa}{zero}e{exponent:+03}")).into(),
    };
    spellings.into_iter().filter(|spelling| Field::canonical(spelling) == number).collect()
}
