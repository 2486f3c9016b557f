//! `model export` on SQLite. `make test-interop` also has PostgreSQL and DuckDB.

use assert_cmd::Command;
use serde_json::{Value, json};

use crate::desk::Desk;

/// Names and values that need quoting, with a gap in every field now and then.
fn record(row: usize, gap: usize) -> Value {
    let (pay, age) = (row * 7919 % 1000, row * 37 % 61);
    let job = ["it's", "\"x\"; --", "clerk"][row * 13 % 7 % 3];
    let class = if (pay > 600 && age < 40) || job == "it's" { "o'k" } else { "no" };
    let mut record =
        json!({ "p\"ay": pay as f64 - 500.5, "order": age, "j'ob": job, "class": class });
    for (place, value) in record.as_object_mut().unwrap().values_mut().take(3).enumerate() {
        if (row * (place + 3) / 7).is_multiple_of(gap) {
            *value = Value::Null;
        }
    }
    record
}

fn sqlite(desk: &Desk, script: String) -> Vec<Value> {
    let mut command = Command::new("sqlite3");
    let ran = command.current_dir(desk.path("")).args(["-bail", "-json"]).write_stdin(script);
    let output = ran.output().expect("this test needs the program sqlite3");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn the_query_chooses_the_rule_that_model_predict_does_for_every_learner() {
    let desk = Desk::new();
    let lines = |rows: &[Value]| String::from_iter(rows.iter().map(|row| format!("{row}\n")));
    let new = Vec::from_iter((2000..2500).map(|row| record(row, 3)));
    desk.write("old.jsonl", lines(&Vec::from_iter((0..2000).map(|row| record(row, 500)))));
    desk.write("new.jsonl", lines(&new));
    desk.write("new.json", json!(new).to_string());
    let table = r#"CREATE TABLE records AS WITH cells AS (
          SELECT item.key AS place, cell.key AS name, cell.value
          FROM json_each(CAST(readfile('new.json') AS TEXT)) AS item, json_each(item.value) AS cell)
        SELECT MAX(IIF(name = 'p"ay', value, NULL)) AS "p""ay",
          MAX(IIF(name = 'order', value, NULL)) AS "order",
          MAX(IIF(name = 'j''ob', value, NULL)) AS "j'ob" FROM cells GROUP BY place ORDER BY place;"#;
    let low = "--set record.positive=no --set decide.threshold=0.001";
    let high = "--set record.positive=no --set decide.threshold=0.99";
    for (learner, policy) in [
        ("scarp", ""),
        ("hoeffding", ""),
        ("scarp-paper", ""),
        ("scarp --required order,j'ob", high),
        ("hoeffding --required order", low),
    ] {
        desk.run(&format!(
            "evaluate old.jsonl --label class --learner {learner} --save-snapshot m"
        ));
        let answers =
            desk.run(&format!("model predict new.jsonl --snapshot m --rules-only {policy}")).out;
        let query = desk.run(&format!("model export --format sql --snapshot m {policy}")).out;
        assert_eq!(answers.contains("missing_field"), learner.contains("--required"), "{learner}");
        let rows = sqlite(&desk, format!("{table}\n{query}"));
        assert_eq!([rows.len(), answers.lines().count()], [500; 2]);
        assert!(rows.iter().any(|row| row["predicted"] != rows[0]["predicted"]), "{learner}");
        for (row, line) in rows.iter().zip(answers.lines()) {
            let answer: Value = serde_json::from_str(line).unwrap();
            for column in ["predicted", "rule"] {
                assert_eq!(row[column], answer[column], "{learner}: {row}");
            }
            let [by_sql, by_rules] =
                [row, &answer].map(|it| it["confidence"].as_f64().unwrap_or(-1.0));
            assert!((by_sql - by_rules).abs() < 1e-6, "{learner}: {row} and {answer}");
        }
    }
}

/// A model that answers `yes` for one value of each field. `values` is the list of `job`.
fn snapshot(values: Value, needs_settings: bool) -> String {
    let tests = [
        json!({"field": "pay", "above": 100}),
        json!({"field": "owner", "in": ["true"]}),
        json!({"field": "grade", "in": ["2", "0.00001"]}),
        json!({"field": "job", "in": ["other"]}),
    ];
    let rule = |(id, test)| json!({"id": id, "label": "yes", "confidence": 0.9, "support": 9, "when": [test]});
    let rest = json!({"id": 9, "label": "no", "confidence": 0.6, "support": 9, "when": []});
    let category = |name, values| json!({"name": name, "type": "category", "values": values});
    json!({
        "format": 1, "learner": "scarp", "model": {"generation": 1, "shard": 0, "version": 45},
        "perturbation": {"method": "synthesize"},
        "fields": [
            {"name": "pay", "type": "number", "needs_settings": needs_settings},
            category("owner", json!([])), category("grade", json!([])), category("job", values),
        ],
        "rules": Vec::from_iter((0..).zip(tests).map(rule).chain([rest])),
    })
    .to_string()
}

#[test]
fn the_query_reads_booleans_numbers_unlisted_values_and_infinity_as_a_record_has_them() {
    let desk = Desk::new();
    desk.write("m", snapshot(json!(["clerk"]), false));
    let cases = [
        ("101, FALSE, 1, 'clerk'", 0),
        ("9e999, FALSE, 20.0, 'clerk'", 9),
        ("'NaN', TRUE, 1, 'clerk'", 1),
        ("1, 'True', 1, 'clerk'", 1),
        ("1, FALSE, 2.0, 'clerk'", 2),
        ("1, FALSE, '2.00', 'clerk'", 2),
        ("1, FALSE, 1e-5, 'clerk'", 2),
        ("1, FALSE, 1, 'pilot'", 3),
        ("1, NULL, NULL, ''", 9),
    ];
    let rows = Vec::from_iter(cases.iter().map(|(row, _)| format!("({row})"))).join(", ");
    let table = format!(
        "CREATE TABLE records (pay, owner, grade, job); INSERT INTO records VALUES {rows};"
    );
    let query = desk.run("model export --snapshot m").out;
    let query = format!("SELECT \"rule\" FROM ({});", query.trim_end_matches([';', '\n']));
    let rules =
        sqlite(&desk, format!("{table}\n{query}")).into_iter().map(|mut row| row["rule"].take());
    assert_eq!(Vec::from_iter(rules), cases.map(|(_, rule)| rule));
}

#[test]
fn a_snapshot_that_cannot_read_a_raw_record_alone_is_exported_only_with_its_settings() {
    let desk = Desk::new();
    let fields = r#"[{ name = "job", type = "category", sensitive = true, values = ["clerk"] }]"#;
    desk.write("a.toml", format!("fields = {fields}"));
    desk.write("whole", snapshot(json!(["clerk"]), false));
    let query = desk.run("model export --snapshot whole").out;
    for (old, field) in
        [(snapshot(Value::Null, false), "\"job\""), (snapshot(json!(["clerk"]), true), "\"pay\"")]
    {
        desk.write("m", old);
        desk.refuses(2, "model export --snapshot m", field);
        assert_eq!(desk.run("model export --snapshot m -c a.toml").out, query);
    }
}
