use serde_json::{Value, json};

use crate::desk::Desk;

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// With `model.json`, learnt from a slanted border on which the experts are needed, and `new.csv`.
fn trained() -> (Desk, Value) {
    let desk = Desk::new();
    desk.run("generate diagonal --count 2000 --noise 0.05 -o old.csv");
    desk.run("generate diagonal --count 400 --seed 2 -o new.csv");
    let options =
        "--label class --positive b --json --save-snapshot model.json --predictions tested.jsonl";
    let mut result = desk.json(&format!("evaluate old.csv --test new.csv {options}"));
    (desk, result["original"].take())
}

#[test]
fn a_saved_snapshot_answers_as_the_model_did_and_its_rules_as_the_rules_did() {
    let (desk, scores) = trained();
    let predict = |option| {
        lines(
            &desk
                .run(&format!("model predict new.csv --label class --snapshot model.json {option}"))
                .out,
        )
    };
    let (whole, rules) = (predict(""), predict("--rules-only"));
    let accuracy = |answers: &[Value]| {
        answers.iter().filter(|it| it["predicted"] == it["actual"]).count() as f64 / 400.0
    };
    assert_eq!(
        [accuracy(&whole), accuracy(&rules)].map(Value::from),
        [&scores["accuracy"], &scores["rules_accuracy"]].map(Value::clone)
    );
    assert!(
        whole.iter().any(|it| it["by"] == "expert") && rules.iter().all(|it| it["by"] != "expert")
    );

    let tested = lines(&desk.read("tested.jsonl"));
    assert_eq!(tested.len(), 400);
    for (answer, tested) in whole.iter().zip(tested) {
        assert!(
            (answer["score"].as_f64().unwrap() - tested["score"].as_f64().unwrap()).abs() < 1e-5
        );
        assert_eq!(
            (&answer["score"], &answer["model"]["version"]),
            (&answer["probabilities"]["b"], &2000.into())
        );
        assert!(
            answer["base"].is_number() && answer["factors"][0]["field"].is_string(),
            "{answer}"
        );
    }
}

#[test]
fn answers_in_csv_keep_their_columns_and_follow_a_threshold() {
    let (desk, _) = trained();
    desk.run("model predict new.csv --snapshot model.json --threshold 0.9 -o answers.csv");
    let answers = desk.read("answers.csv");
    assert!(answers.starts_with("line,predicted,confidence,by,rule,reason,actual,score,factors,threshold,principal_reasons,unfamiliar,missing\n"));
    for row in answers.lines().skip(1).map(|row| row.split(',').collect::<Vec<_>>()) {
        assert_eq!(row[1] == "b", row[row.len() - 6].parse::<f64>().unwrap() >= 0.9, "{row:?}");
    }
    desk.refuses(2, "model predict new.csv --snapshot model.json -o new.csv", "also an input");
    desk.refuses(1, "model predict new.csv --snapshot old.csv", "not a model snapshot");
}

#[test]
fn a_model_of_derived_fields_is_refused_without_its_settings() {
    let desk = Desk::new();
    let line = |row: usize| {
        let (first, second) = (row * 37 % 101, row * 11 % 53);
        let (loans, label) = (json!([{"owed": first}, {"owed": second}]), first + second > 75);
        json!({"age": row % 50, "loans": loans, "class": label}).to_string() + "\n"
    };
    desk.write("a.jsonl", (0..600).map(line).collect::<String>());
    desk.write(
        "a.toml",
        r#"record.label = "class"
        fields = [
            { name = "age", type = "number" },
            { name = "debt", type = "number", path = "/loans/*/owed", aggregate = "sum" },
        ]"#,
    );
    desk.run("evaluate a.jsonl -c a.toml --save-snapshot m");
    for command in ["model predict a.jsonl", "model diff m m --data a.jsonl", "run --role decide"] {
        let snapshot = if command.contains("diff") { "" } else { "--snapshot m" };
        desk.refuses(2, &format!("{command} {snapshot}"), "field \"debt\" comes from a path");
    }
    let answers = lines(&desk.run("model predict a.jsonl --snapshot m -c a.toml").out);
    assert!(answers.iter().filter(|it| it["predicted"] == it["actual"]).count() > 570);
    desk.write("flat.csv", "age,debt\n30,10\n30,140\n");
    let answers = lines(&desk.run("model predict flat.csv --snapshot m").out);
    assert_eq!([&answers[0]["predicted"], &answers[1]["predicted"]], ["false", "true"]);
}
