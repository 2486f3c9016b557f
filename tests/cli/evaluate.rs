use crate::desk::{Desk, assert_inert};

#[test]
fn the_json_has_the_original_beside_the_perturbed() {
    let desk = Desk::with_loans();
    let result = desk.json("evaluate loans.csv --label class --sensitive credit_score --json");
    assert_eq!([&result["records"], &result["rejected"]], [3000, 0]);
    for key in ["kappa", "rules", "conditions_per_rule", "splits", "seconds", "rules_accuracy"] {
        assert!(
            result["original"][key].is_number() && result["perturbed"][key].is_number(),
            "{key}"
        );
    }
    let [original, perturbed] =
        ["original", "perturbed"].map(|key| result[key]["accuracy"].as_f64().unwrap());
    assert!(original > 0.93 && perturbed < 0.85, "{original} {perturbed}");
    assert!(desk.json("evaluate loans.csv --label class --json").get("perturbed").is_none());
}

#[test]
fn every_format_and_standard_input_score_alike() {
    let desk = Desk::with_loans();
    let confusion = |data: &str, input: &str| {
        let out = desk.exits(0, &format!("evaluate {data} --label class --json"), input).out;
        serde_json::from_str::<serde_json::Value>(&out).unwrap()["original"]["confusion"].take()
    };
    let expected = confusion("loans.csv", "");
    for name in ["loans.arff", "loans.jsonl", "loans.tsv"] {
        desk.run(&format!("generate loans --count 3000 -o {name}"));
        assert_eq!(confusion(name, ""), expected, "{name}");
    }
    assert_eq!(confusion("- --format csv", &desk.read("loans.csv")), expected);
}

#[test]
fn a_test_file_is_what_is_scored() {
    let desk = Desk::with_loans();
    desk.run("generate loans --count 500 --seed 2 --id loan -o test.arff");
    let result = desk.json("evaluate loans.csv --label class --test test.arff --json");
    assert_eq!([&result["records"], &result["original"]["scored"]], [3000, 500]);
    assert!(result["original"]["accuracy"].as_f64().unwrap() > 0.95);
}

#[test]
fn a_label_delay_leaves_the_first_records_unanswered() {
    let desk = Desk::with_loans();
    let result =
        desk.json("evaluate loans.csv --label class --label-delay 400 --json --report page.html");
    let unanswered = result["original"]["confusion"]["unanswered"].as_array().unwrap();
    assert_eq!(unanswered.iter().filter_map(|count| count.as_u64()).sum::<u64>(), 401);
    let page = desk.read("page.html");
    assert!(unanswered.iter().all(|count| page.contains(&format!("%\">{count}</td><td>"))));
}

#[test]
fn users_text_stays_text_on_the_terminal_and_in_the_report() {
    let desk = Desk::new();
    desk.write_odd_text();
    let ran = desk.run("evaluate odd.jsonl --label class --report page.html");
    assert!(ran.out.contains("</td><script>") && !(ran.out + &ran.err).contains('\u{1b}'));
    let page = desk.read("page.html");
    assert_inert(&page);
    assert_eq!(page.matches("<svg").count(), 3);
}

#[test]
fn a_file_that_is_mostly_rejected_fails_and_leaves_no_report() {
    let desk = Desk::new();
    desk.write("bad.csv", "pay,class\n1,a\nx,a\ny,b\n");
    desk.refuses(
        1,
        "evaluate bad.csv --label class --number pay --report page.html",
        "2 of 3 rows were rejected",
    );
    desk.refuses(2, "evaluate bad.csv --label class --report bad.csv", "also an input");
    assert_eq!(desk.files(), ["bad.csv"]);
}

#[test]
fn the_rules_speak_of_missing_values_only_where_the_file_has_some() {
    let desk = Desk::with_loans();
    assert!(!desk.run("evaluate loans.csv --label class").out.contains("missing"));
    desk.write("gaps.csv", desk.read("loans.csv") + "3001,,,,,,,,refuse\n");
    assert!(desk.run("evaluate gaps.csv --label class").out.contains("missing"));
}
