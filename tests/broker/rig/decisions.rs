//! Compares the decisions topic with the raw topic, and with the models that it names.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{App, Isolation, Stored};

/// The members in which the topic, HTTP and `model predict` must agree.
pub const ANSWER: [&str; 9] = [
    "predicted",
    "score",
    "confidence",
    "probabilities",
    "by",
    "rule",
    "reason",
    "factors",
    "principal_reasons",
];
/// Further members in which they must agree, and which may be absent.
const OPTIONAL: [&str; 3] = ["threshold", "unfamiliar", "missing"];

pub fn answer(decision: &Value) -> ([&Value; 9], [Option<&Value>; 3]) {
    let member = |name| decision.get(name).unwrap_or_else(|| panic!("{decision} lacks {name}"));
    (ANSWER.map(member), OPTIONAL.map(|name| decision.get(name)))
}

/// A decision, and the raw record that it is about.
pub struct Decided {
    pub raw: Value,
    pub decision: Value,
}

pub fn is_true_of(condition: &Value, raw: &Value) -> bool {
    let value = &raw[condition["field"].as_str().unwrap()];
    if value.is_null() {
        return condition["or_missing"] == true;
    }
    condition.as_object().unwrap().iter().all(|(test, bound)| match test.as_str() {
        "above" => value.as_f64().unwrap() > bound.as_f64().unwrap(),
        "at_least" => value.as_f64().unwrap() >= bound.as_f64().unwrap(),
        "at_most" => value.as_f64().unwrap() <= bound.as_f64().unwrap(),
        "in" => bound.as_array().unwrap().contains(value),
        "not_in" => !bound.as_array().unwrap().contains(value),
        _ => true,
    })
}

/// Each good record of the test stream, but backfill, has one decision, in its partition's order,
/// and every reason is true of it. Visits each pair.
#[track_caller]
pub fn visit_each_decided_once(app: &App, mut visit: impl FnMut(Decided)) {
    let mut records = BTreeMap::<i64, std::collections::VecDeque<Stored>>::new();
    app.kafka.scan(&app.name("raw"), Isolation::Committed, |message| {
        let is_good = message.value.as_ref().is_some_and(|value| value.starts_with(br#"{"loan""#));
        if is_good && message.headers.is_empty() {
            records.entry(message.partition.into()).or_default().push_back(message);
        }
    });
    assert!(!records.is_empty(), "there is no input");
    app.kafka.scan(&app.name("decisions"), Isolation::Committed, |message| {
        let decision = message.json();
        // Under `synthesize`, the stream's bad salary gets a decision without an answer.
        if decision["why"] == "malformed_field" {
            return assert!(decision["ids"]["loan"].is_null() && decision["predicted"].is_null());
        }
        let waiting = records.get_mut(&decision["source"]["partition"].as_i64().unwrap());
        let record = waiting.and_then(|it| it.pop_front()).expect("a decision has no record");
        assert_eq!(decision["source"]["offset"], record.offset, "one is lost or repeated");
        let raw = record.json();
        assert_eq!(decision["ids"]["loan"], raw["loan"]);
        for condition in decision["reason"].as_array().unwrap() {
            assert!(is_true_of(condition, &raw), "{condition} is false of {raw}");
        }
        visit(Decided { raw, decision });
    });
    assert_eq!(
        records.values().map(|left| left.len()).sum::<usize>(),
        0,
        "records without a decision"
    );
}

#[track_caller]
pub fn each_decided_once(app: &App) -> Vec<Decided> {
    let mut all = Vec::new();
    visit_each_decided_once(app, |decided| all.push(decided));
    all
}

/// Has `model predict` answer again, from the model and the threshold that each decision names.
#[track_caller]
pub fn assert_models_give_them_again(app: &App, decided: &[Decided]) {
    let mut by_model = BTreeMap::<_, Vec<_>>::new();
    for one in decided.iter().filter(|one| !one.decision["model"].is_null()) {
        let flag = |name| format!("--{name} {}", one.decision["model"][name]);
        let model = ["generation", "shard", "version"].map(flag).join(" ");
        let threshold = one.decision.get("threshold").map_or("none".into(), Value::to_string);
        by_model.entry(format!("{model} --threshold {threshold}")).or_default().push(one);
    }
    assert!(!by_model.is_empty(), "no decision names a model");
    for (model, decided) in by_model {
        let lines: String = decided.iter().map(|one| format!("{}\n", one.raw)).collect();
        std::fs::write(app.path("again.jsonl"), lines).unwrap();
        let again = app.output(&format!("model predict again.jsonl {model}"));
        assert_eq!(again.lines().count(), decided.len());
        for (line, one) in again.lines().zip(decided) {
            assert_eq!(
                answer(&serde_json::from_str(line).unwrap()),
                answer(&one.decision),
                "{model}"
            );
        }
    }
}
