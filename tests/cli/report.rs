//! `model report`, and the costs and groups of `evaluate`.

use serde_json::{Value, json};

use crate::desk::{Desk, assert_inert};

/// Scores 0.8 where the debt is over 50, and otherwise 0.1.
const MODEL: &str = r#"{"format":2,"learner":"scarp","model":{"generation":1,"shard":0,"version":900},
 "fields":[{"name":"debt","type":"number","required":true,"reason_code":"R01","monotone":"increasing"},
           {"name":"job","type":"category"}],
 "labels":{"no":0.7,"yes":0.3},"positive":"yes","ordered":true,
 "rules":[{"id":1,"label":"yes","confidence":0.8,"support":240,"share":0.3,"when":[{"field":"debt","above":50}]},
          {"id":2,"label":"no","confidence":0.9,"support":540,"share":0.7,"when":[]}]}"#;
const REPORT: &str = "model report --snapshot model.json --data people.csv";

/// 100 women, of whom 40 are flagged, and 100 men, of whom 20 are. The job gives the sex away.
fn desk() -> Desk {
    let desk = Desk::new();
    desk.write("model.json", MODEL);
    let kinds = [
        (30, "70,nurse,f,yes"),
        (10, "70,nurse,f,no"),
        (10, "30,nurse,f,yes"),
        (50, "30,nurse,f,no"),
        (15, "70,miner,m,yes"),
        (5, "70,miner,m,no"),
        (10, "30,miner,m,yes"),
        (70, "30,miner,m,no"),
        (4, ",miner,m,yes"),
    ];
    let rows: String = kinds.map(|(times, row)| format!("{row}\n").repeat(times)).concat();
    desk.write("people.csv", format!("debt,job,sex,class\n{rows}"));
    desk
}

#[track_caller]
fn assert_figures(json: &Value, expected: &[(&str, f64)]) {
    for (name, value) in expected {
        let found = json[name].as_f64().unwrap_or(f64::NAN);
        assert!((found - value).abs() < 1e-9, "{name} is not {value} in {json}");
    }
}

#[test]
fn the_figures_of_a_worked_file_come_out() {
    let desk = desk();
    let json = desk.json(&format!("{REPORT} --label class --protected sex --costs 1,10 --json"));
    // Of 65 positives 45 are flagged, and of 135 negatives 15.
    let ks = 45.0 / 65.0 - 15.0 / 135.0;
    let whole = [("auc", 0.5 + ks / 2.0), ("gini", ks), ("ks", ks), ("flagged", 0.3)];
    assert_figures(&json, &whole);
    assert_figures(&json, &[("records", 204.0), ("unanswered", 4.0), ("labelled", 200.0)]);
    assert_eq!(json["missing_by_field"], json!({"debt": 4}));
    assert_eq!(json["first_reasons"], json!({"debt": 60}));
    assert_figures(&json["calibration"][0], &[("mean_score", 0.1), ("rate", 20.0 / 140.0)]);
    assert_figures(&json["costs"], &[("threshold", 0.1), ("cost", 135.0 / 200.0)]);
    let women = [
        ("records", 100.0),
        ("flagged", 0.4),
        ("impact_ratio", 0.6 / 0.8),
        ("false_positive_rate", 10.0 / 60.0),
        ("false_negative_rate", 0.25),
        ("mean_score", 0.38),
        ("rate", 0.4),
    ];
    assert_figures(&json["groups"]["sex"]["f"], &women);
    assert_figures(&json["groups"]["sex"]["m"], &[("impact_ratio", 1.0), ("unanswered", 4.0)]);
    let closest = &json["proxies"]["sex"][0];
    assert_eq!((&closest["field"], &closest["stands_in"]), (&json!("job"), &json!(true)));
    let points = json["effects"][0]["points"].as_array().unwrap();
    assert_figures(&points[0], &[("value", 30.0), ("mean_score", 0.1)]);
    assert_figures(points.last().unwrap(), &[("value", 70.0), ("mean_score", 0.8)]);

    let strict = desk.json(&format!("{REPORT} --protected sex --threshold 0.9 --json"));
    assert_figures(&strict["groups"]["sex"]["f"], &[("flagged", 0.0), ("impact_ratio", 1.0)]);
}

#[test]
fn without_labels_or_data_a_report_says_what_it_can() {
    let desk = desk();
    let json = desk.json(&format!("{REPORT} --protected sex -o page.html --json"));
    assert_figures(&json["groups"]["sex"]["f"], &[("flagged", 0.4), ("impact_ratio", 0.75)]);
    assert!(json.get("auc").is_none() && json["groups"]["sex"]["f"].get("auc").is_none());
    let page = desk.read("page.html");
    assert!(page.contains("Results by group") && !page.contains("ROC"));

    desk.run("model report --snapshot model.json -o page.html");
    let page = desk.read("page.html");
    for words in ["R01", "never lowers the score", "debt is over 50", "no privacy is claimed"] {
        assert!(page.contains(words), "{words}");
    }
}

#[test]
fn a_shift_from_the_baseline_is_found_in_the_score_and_in_its_field() {
    let desk = desk();
    let rows =
        |low, high| format!("debt,job\n{}{}", "30,nurse\n".repeat(low), "70,nurse\n".repeat(high));
    desk.write("before.csv", rows(50, 50));
    desk.write("people.csv", rows(20, 80));
    let json = desk.json(&format!("{REPORT} --baseline before.csv -o page.html --json"));
    let index = 0.3 * 4_f64.ln();
    assert_figures(&json["stability"], &[("score", index)]);
    assert_figures(&json["stability"]["fields"], &[("debt", index), ("job", 0.0)]);
    assert!(desk.read("page.html").contains("large shift"));
}

#[test]
fn a_report_shows_nothing_that_few_records_have() {
    let desk = desk();
    let rare = "987654.25,astronaut,intersex,yes\n-4321.75,astronaut,intersex,no\n";
    desk.write("people.csv", desk.read("people.csv") + rare);
    let boxed = r#""rules":[{"id":9,"label":"yes","confidence":0.6,"support":1,"prototype":{"debt":987654.25},
        "when":[{"field":"debt","at_least":987654.25},{"field":"job","in":["astronaut"]}]},
        {"id":8,"label":"yes","confidence":0.6,"support":60,"when":[{"field":"job","in":["miner","astronaut"]}]},"#;
    let familiar = r#""category","familiar_values":["astronaut","miner","nurse"]"#;
    desk.write(
        "model.json",
        MODEL.replace(r#""rules":["#, boxed).replace(r#""category""#, familiar),
    );
    let options = "--label class --protected sex,job --baseline people.csv -o page.html --json";
    let json = desk.run(&format!("{REPORT} {options}")).out;
    for text in [&json, &desk.read("page.html")] {
        for value in ["987654", "987,654", "4321.", "astronaut", "intersex"] {
            assert!(!text.contains(value), "{value}");
        }
    }
    assert!(json.contains(r#""in_small_groups":2"#) && json.contains("learnt from job itself"));
    assert!(json.contains("job is miner or (a value not shown)"));

    // This learner's bounds are the values of records.
    let boxes = MODEL.replace("scarp", "scarp-paper").replace(":50}", ":51.234}");
    desk.write("model.json", boxes);
    let rules = &desk.json("model report --snapshot model.json --json")["rules"];
    assert_eq!(rules[0]["when"], "debt is over 51");
    desk.write("model.json", MODEL);

    desk.write("people.csv", format!("debt,job\n{}", "30,nurse\n".repeat(19)));
    desk.refuses(1, REPORT, "fewer than 20");
}

#[test]
fn users_text_stays_text_in_the_page() {
    let desk = Desk::new();
    desk.write_odd_text();
    desk.run("evaluate odd.jsonl --label class --save-snapshot model.json");
    let options = "--label class --protected <b>pay --baseline odd.jsonl --costs 1,2 -o page.html";
    let ran = desk.run(&format!("model report --snapshot model.json --data odd.jsonl {options}"));
    let page = desk.read("page.html");
    assert_inert(&page);
    assert!(!page.contains('\u{1b}') && !ran.out.contains('\u{1b}'));
}

#[test]
fn what_cannot_be_reported_is_refused_with_its_cause() {
    let desk = desk();
    desk.refuses(2, &format!("{REPORT} --costs 1,5"), "--label");
    desk.refuses(2, &format!("{REPORT} --costs 5"), "two numbers above 0");
    desk.refuses(2, &format!("{REPORT} --label outcome"), "outcome");
    desk.refuses(2, &format!("{REPORT} --protected race"), "race");
    desk.refuses(2, &format!("{REPORT} -o people.csv"), "also an input");
    desk.refuses(2, &format!("{REPORT} -o model.json"), "also an input");
    desk.refuses(2, "model report --snapshot model.json --protected sex", "--data");
}

#[test]
fn evaluate_and_the_report_of_its_model_agree_whichever_label_comes_first() {
    let desk = Desk::new();
    desk.run("generate mortgages --count 1500 --drift-every 0 -o past.csv");
    desk.run("generate mortgages --count 600 --drift-every 0 --seed 2 -o new.csv");
    let past = desk.read("past.csv");
    let (header, rows) = past.split_once('\n').unwrap();
    for first in ["approve", "refuse"] {
        let row = rows.lines().find(|row| row.ends_with(first)).unwrap();
        desk.write("past.csv", format!("{header}\n{row}\n{rows}"));
        let shared = "--label class --protected job --costs 1,3 --set decide.threshold=0.3 --json";
        let policy = "--required amount --increasing debt_ratio --decreasing amount";
        let evaluated = desk.json(&format!(
            "evaluate past.csv --test new.csv {shared} {policy} --save-snapshot model.json"
        ));
        let reported =
            desk.json(&format!("model report --snapshot model.json --data new.csv {shared}"));
        let groups = reported["groups"]["job"].as_object().unwrap();
        assert_eq!(groups.len(), 4);
        for (job, group) in groups {
            let names = ["records", "flagged", "impact_ratio", "false_negative_rate", "rate"];
            let expected = names.map(|name| (name, group[name].as_f64().unwrap()));
            assert_figures(&evaluated["groups"]["job"][job], &expected);
        }
        assert_eq!(evaluated["costs"]["cost"], reported["costs"]["cost"]);
        let fields = reported["model"]["fields"].as_array().unwrap();
        let field = |name| fields.iter().find(|field| field["name"] == name);
        assert_eq!(field("job"), None);
        assert_eq!(field("amount").unwrap()["required"], true);
        assert_eq!(field("amount").unwrap()["monotone"], "decreasing");
        assert_eq!(field("debt_ratio").unwrap()["monotone"], "increasing");
    }
}

#[test]
fn evaluate_prints_its_groups_and_costs_and_puts_them_in_its_page() {
    let desk = Desk::new();
    desk.run("generate mortgages --count 1500 --drift-every 0 -o past.csv");
    let options = "--label class --protected job --costs 1,3";
    let printed = desk.run(&format!("evaluate past.csv {options} --report page.html")).out;
    for text in [printed, desk.read("page.html")] {
        for words in ["The cheapest threshold", "Impact ratio", "self-employed"] {
            assert!(text.contains(words), "{words}");
        }
    }
}

#[test]
fn a_report_names_the_approval_and_says_when_it_departs_from_it() {
    let desk = desk();
    let pin =
        r#"{"pin":{"threshold":0.05,"positive":"yes","approver":"A. <Roe>","time":86400000},"#;
    desk.write("model.json", MODEL.replacen('{', pin, 1));
    let json = desk.json(&format!("{REPORT} -o page.html --json"));
    assert_eq!(json["flagged"], 1.0);
    let approved = "Approved by A. <Roe> on 1970-01-02, with a threshold of 0.05.";
    assert_eq!(json["summary"][0]["words"], approved);
    assert!(desk.read("page.html").contains("A. &lt;Roe&gt;"));

    let json = desk.json(&format!("{REPORT} --threshold 0.5 --json"));
    assert_eq!((&json["flagged"], &json["summary"][0]["attention"]), (&json!(0.3), &json!(true)));
}

#[test]
fn a_direction_is_stated_for_the_label_that_the_report_is_about() {
    let json = desk().json("model report --snapshot model.json --set record.positive=no --json");
    assert_eq!(json["model"]["fields"][0]["monotone"], "decreasing");
}
