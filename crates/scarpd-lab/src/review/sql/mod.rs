//! A snapshot's rules as one SQL query, in the dialect that PostgreSQL, DuckDB and SQLite share.
//!
//! The query chooses the same rule as `model predict --rules-only`. Its arithmetic is done in the
//! same order and in the same doubles, so that even ties come out alike.

mod column;

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};
use scarp::Snapshot;
use scarp::decision::Policy;
use scarp::online::stated;
use scarp::snapshot::{Condition, Rule, SnapshotError};
use scarpd_core::record::{FieldType, Text};
use serde::Deserialize;

const COLUMNS: [&str; 3] = ["predicted", "confidence", "rule"];

/// The parts of a snapshot's `predictor` that choose among the rules.
#[derive(Default, Deserialize)]
struct Choice {
    /// The weight of each number field in the distance to a rule.
    #[serde(default)]
    weights: IndexMap<String, f64>,
    /// The range of each field that `scarp-paper` uses. The other learners have none.
    ranges: Option<IndexMap<String, [f64; 2]>>,
}

/// A `SELECT` that gives each row of `table` with `predicted`, `confidence` and `rule`. All
/// three are NULL for a row that lacks a required field.
pub fn to_sql(snapshot: &Snapshot, policy: &Policy, table: &str) -> Result<String, SnapshotError> {
    let refuse = |why: &str| Err(SnapshotError::Unusable(why.to_owned()));
    let rules = &snapshot.rules;
    snapshot.check_values()?;
    if rules.is_empty() {
        return refuse("it has no rule");
    }
    if BTreeSet::from_iter(rules.iter().map(|rule| rule.id)).len() < rules.len() {
        return refuse("two of its rules have the same id");
    }
    let Ok(choice) = Option::<Choice>::deserialize(&snapshot.predictor) else {
        return refuse("its predictor is malformed");
    };
    let choice = choice.unwrap_or_default();
    let (values, rule) = match &choice.ranges {
        Some(ranges) => (clamped_values(ranges), most_influential_rule(rules, ranges)),
        None => (tested_values(snapshot), covering_or_nearest_rule(snapshot, &choice.weights)),
    };
    let values = if values.is_empty() { "1 AS unused".into() } else { values.join(",\n        ") };
    let answers = answers(snapshot, policy)?;
    let by_rule = |value: fn(&(&str, f64)) -> String| {
        cases(
            "answered.\"rule\"",
            rules.iter().map(|rule| rule.id).zip(answers.iter().map(value)),
            2,
        )
    };
    let predicted = by_rule(|(label, _)| text(label));
    let confidence = by_rule(|(_, confidence)| number(*confidence));
    let complete = has_required_fields(snapshot);
    // A field that is named like one of the new columns would make that name ambiguous.
    let is_taken =
        |column: &&str| snapshot.fields.iter().any(|it| it.name.eq_ignore_ascii_case(column));
    let rest = if COLUMNS.iter().any(is_taken) { "" } else { ", source.*" };
    let table = table.split('.').map(name).collect::<Vec<_>>().join(".");
    let sql = format!(
        "SELECT\n  {predicted} AS predicted,\n  {confidence} AS confidence,\n  answered.*\nFROM (\n  \
         SELECT (\n    SELECT {rule}\n    FROM (\n      SELECT\n        {values}\n    ) AS r{complete}\n  ) AS \
         \"rule\"{rest}\n  FROM {table} AS source\n) AS answered;"
    );
    if sql.contains('\0') {
        refuse("a name or a value holds a zero byte, which SQL cannot")
    } else {
        Ok(sql)
    }
}

/// Each rule's answer under the policy, with that label's probability.
fn answers<'a>(
    snapshot: &'a Snapshot,
    policy: &'a Policy,
) -> Result<Vec<(&'a str, f64)>, SnapshotError> {
    let of_rules = snapshot.rules.iter().chain(&snapshot.working_rules).map(|rule| &rule.label);
    let mut labels: IndexSet<&Text> = snapshot.labels.keys().chain(of_rules).collect();
    let threshold = policy.positive.as_ref().or(snapshot.positive.as_ref()).zip(policy.threshold);
    if let Some((positive, _)) = threshold {
        // An old snapshot has no `labels`. If all its rules give one label, this may be the other.
        labels.extend((snapshot.labels.is_empty() && labels.len() < 2).then_some(positive));
        if !labels.contains(positive) {
            return Err(SnapshotError::Unusable(format!(
                "it has not learnt the positive label {positive:?}: check record.positive"
            )));
        }
    }
    let answer = |rule: &'a Rule| {
        let probability = |label: &Text| rule.probability(label, labels.len());
        let label = match threshold {
            Some((positive, threshold)) if stated(probability(positive)) >= threshold => positive,
            Some((positive, _)) if rule.label == *positive => {
                let others = rule.probabilities.keys().chain(labels.iter().copied());
                let others = others.filter(|label| *label != positive && labels.contains(label));
                // Of equally likely labels the first wins, as in the predictor.
                let likeliest =
                    others.rev().max_by(|a, b| probability(a).total_cmp(&probability(b)));
                likeliest.unwrap_or(positive)
            }
            _ => &rule.label,
        };
        (
            label.as_str(),
            stated(if *label == rule.label { rule.confidence } else { probability(label) }),
        )
    };
    Ok(snapshot.rules.iter().map(answer).collect())
}

/// A `WHERE` clause that holds if the row has every required field. Empty if none is required.
fn has_required_fields(snapshot: &Snapshot) -> String {
    let required = snapshot.fields.iter().filter(|field| field.required).map(|field| {
        let known = field.familiar_values.iter().chain(&field.values).flatten();
        let value = match field.kind {
            FieldType::Number => column::number(&field.name),
            _ => column::category(&field.name, known.filter(|it| column::is_missing_mark(it)), &[]),
        };
        format!("{value} IS NOT NULL")
    });
    let required = joined(required, "\n      AND ", "");
    if required.is_empty() { required } else { format!("\n    WHERE {required}") }
}

fn name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// A literal with an exponent, since DuckDB reads a number without one as a decimal and not as a double.
fn number(number: f64) -> String {
    let digits = format!("{number:?}");
    let literal = if digits.contains('e') { digits } else { digits + "e0" };
    if number.is_sign_negative() { format!("({literal})") } else { literal }
}

/// A field's value in the row that is being answered.
fn value(field: &str) -> String {
    format!("r.{}", name(field))
}

fn cases(subject: &str, arms: impl Iterator<Item = (u64, String)>, indent: usize) -> String {
    let pad = " ".repeat(indent);
    let arms: String =
        arms.map(|(key, result)| format!("\n{pad}  WHEN {key} THEN {result}")).collect();
    format!("CASE {subject}{arms}\n{pad}END")
}

fn joined(parts: impl IntoIterator<Item = String>, separator: &str, if_none: &str) -> String {
    let parts: Vec<_> = parts.into_iter().collect();
    if parts.is_empty() { if_none.to_owned() } else { parts.join(separator) }
}

/// A subquery for the id of the rule with the lowest `rank`, and among those the lowest `cost`. On a
/// tie the first rule wins.
fn best_rule(rules: &[Rule], rank: Option<Vec<String>>, cost: Vec<String>) -> String {
    let rows = rules.iter().enumerate().map(|(place, rule)| format!("({place}, {})", rule.id));
    let by_place = |arms: Vec<String>| cases("place", (0..).zip(arms), 10);
    format!(
        "(\n        WITH candidates (place, id) AS (VALUES {})\n        SELECT id FROM (\n          \
         SELECT id, place, {} AS tier, {} AS cost\n          FROM candidates\n        ) AS ranked \
         ORDER BY tier, cost, place LIMIT 1\n      )",
        joined(rows, ", ", ""),
        rank.map_or("0".into(), by_place),
        by_place(cost),
    )
}

fn tested_values(snapshot: &Snapshot) -> Vec<String> {
    let tests = snapshot.rules.iter().flat_map(|rule| &rule.when);
    let fields: IndexSet<_> = tests.clone().map(|test| &test.field).collect();
    let read = |field: &String| {
        let mut own = tests.clone().filter(|test| test.field == *field);
        let described = snapshot.fields.iter().find(|it| it.name == *field);
        let tested = own.clone().flat_map(|test| test.one_of.iter().chain(&test.not_in).flatten());
        let listed = described.and_then(|it| it.values.as_deref()).unwrap_or_default();
        match described.is_some_and(|it| it.kind == FieldType::Number)
            || own.any(Condition::tests_a_number)
        {
            true => column::number(field),
            false => column::category(field, tested, listed),
        }
    };
    fields.into_iter().map(|field| format!("{} AS {}", read(field), name(field))).collect()
}

/// True if the condition holds, and false or NULL if it does not.
fn holds(test: &Condition) -> String {
    let value = value(&test.field);
    let bounds = [(">", test.above), (">=", test.at_least), ("<=", test.at_most)];
    let bounds = bounds
        .into_iter()
        .filter_map(|(sign, bound)| Some(format!("{value} {sign} {}", number(bound?))));
    let is_in = |values: &[Text]| match values {
        [] => "1 = 0".into(),
        _ => format!("{value} IN ({})", joined(values.iter().map(|it| text(it)), ", ", "")),
    };
    let one_of = test.one_of.as_deref().map(is_in);
    let not_in = test.not_in.as_deref().filter(|values| !values.is_empty());
    let not_in = not_in.map(|values| format!("NOT {}", is_in(values)));
    let present =
        joined(bounds.chain(one_of).chain(not_in), " AND ", &format!("{value} IS NOT NULL"));
    if test.or_missing { format!("({present} OR {value} IS NULL)") } else { present }
}

/// Of the rules that cover the row, the first in an ordered list answers, and otherwise the most
/// confident. If none covers it, the nearest does.
fn covering_or_nearest_rule(snapshot: &Snapshot, weights: &IndexMap<String, f64>) -> String {
    let rules = &snapshot.rules;
    let mut by_priority: Vec<_> = rules.iter().collect();
    if !snapshot.ordered {
        by_priority.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
    }
    let covering = by_priority.iter().map(|rule| {
        let covers = joined(rule.when.iter().map(holds), " AND ", "1 = 1");
        format!("\n      WHEN {covers} THEN {}", rule.id)
    });
    let shortfall = |test: &Condition| {
        let value = value(&test.field);
        let weight = number(weights.get(&test.field).copied().unwrap_or(0.0));
        let below = test.above.or(test.at_least).map(number);
        let below = below.map(|low| (format!("{value} <= {low}"), format!("({low} - {value})")));
        let above = test.at_most.map(number);
        let above = above.map(|high| (format!("{value} > {high}"), format!("({value} - {high})")));
        let gaps = below.into_iter().chain(above);
        let gaps: String =
            gaps.map(|(when, gap)| format!(" WHEN {when} THEN {gap} * {gap} * {weight}")).collect();
        format!("CASE WHEN {} THEN 0e0{gaps} ELSE 1e0 END", holds(test))
    };
    let distances = rules.iter().map(|rule| joined(rule.when.iter().map(shortfall), " + ", "0e0"));
    let nearest = best_rule(rules, None, distances.collect());
    format!("CASE{}\n      ELSE {nearest}\n    END", covering.collect::<String>())
}

/// `scarp-paper` clamps each value to its field's range, and replaces a missing value with the
/// range's midpoint.
fn clamped_values(ranges: &IndexMap<String, [f64; 2]>) -> Vec<String> {
    let clamped = |(field, &[low, high]): (&String, &[f64; 2])| {
        let column = column::number(field);
        let [middle, low, high] = [low / 2.0 + high / 2.0, low, high].map(number);
        format!(
            "CASE WHEN {column} < {low} THEN {low} WHEN {column} > {high} THEN {high} ELSE \
             COALESCE({column}, {middle}) END AS {}",
            name(field)
        )
    };
    ranges.iter().map(clamped).collect()
}

/// `scarp-paper` prefers a rule that covers the record, then one that could grow to cover it without
/// meeting a rule of another label. Among equals it takes the most influential.
fn most_influential_rule(rules: &[Rule], ranges: &IndexMap<String, [f64; 2]>) -> String {
    let intervals = |rule: &Rule| -> Vec<[f64; 2]> {
        let interval = |(field, &[low, high]): (&String, &[f64; 2])| {
            let test = rule.when.iter().find(|test| test.field == *field);
            test.map_or([low, high], |it| [it.at_least.unwrap_or(low), it.at_most.unwrap_or(high)])
        };
        ranges.iter().map(interval).collect()
    };
    let cubes: Vec<_> = rules.iter().map(intervals).collect();
    // Whether the rule `own`, extended to cover the record, would overlap the rule `other`.
    let meets = |own: &[[f64; 2]], other: &[[f64; 2]]| {
        let sides = ranges.keys().zip(own).zip(other).flat_map(|((field, own), other)| {
            let below =
                (own[0] > other[1]).then(|| format!("{} <= {}", value(field), number(other[1])));
            let above =
                (own[1] < other[0]).then(|| format!("{} >= {}", value(field), number(other[0])));
            below.into_iter().chain(above)
        });
        joined(sides, " AND ", "1 = 1")
    };
    let ranks = rules.iter().zip(&cubes).map(|(rule, cube)| {
        let within = |(field, [low, high]): (&String, &[f64; 2])| {
            format!("{} BETWEEN {} AND {}", value(field), number(*low), number(*high))
        };
        let covers = joined(ranges.keys().zip(cube).map(within), " AND ", "1 = 1");
        let rivals = rules.iter().zip(&cubes).filter(|(other, _)| other.label != rule.label);
        let blocked: BTreeSet<_> =
            rivals.map(|(_, other)| format!(" WHEN {} THEN 2", meets(cube, other))).collect();
        format!("CASE WHEN {covers} THEN 0{} ELSE 1 END", String::from_iter(blocked))
    });
    let total: f64 = rules.iter().map(|rule| rule.support as f64).sum();
    let unit = number(10.0 / (ranges.len().max(1) as f64).sqrt());
    let costs = rules.iter().map(|rule| {
        let squares = ranges.iter().map(|(field, &[low, high])| {
            let centre = rule.prototype.get(field).copied().unwrap_or(low / 2.0 + high / 2.0);
            let scale = number((1.0 / (high - low)).min(f64::MAX));
            let step = format!("(({} - {}) * {scale})", number(centre), value(field));
            format!("{step} * {step}")
        });
        let (squares, share) =
            (joined(squares, " + ", "0e0"), rule.support as f64 / total.max(1.0));
        format!("-({unit} / (SQRT({squares}) + 1e-12) + {})", number(share))
    });
    best_rule(rules, Some(ranks.collect()), costs.collect())
}
