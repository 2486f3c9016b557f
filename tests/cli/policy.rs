//! Protected, monotone and required fields in the settings and in the commands on files.

use serde_json::{Value, json};

use crate::desk::Desk;

/// A table of applicants. `sex` gives each row's sex, from its number and whether it defaulted.
fn applicants(sex: impl Fn(usize, bool) -> String) -> String {
    let row = |number: usize| {
        let (arrears, income) = (number * 37 % 101, 1000 + number * 211 % 997);
        let is_bad = number * 7919 % 251 < arrears;
        let (age, class) = (18 + number * 13 % 59, if is_bad { "bad" } else { "good" });
        format!("{arrears},{income},{},{age},{class}\n", sex(number, is_bad))
    };
    "arrears,income,sex,age,class\n".to_owned() + &String::from_iter((0..1500).map(row))
}

fn desk_with_applicants() -> Desk {
    let desk = Desk::new();
    desk.write(
        "a.csv",
        applicants(|number, is_bad| {
            if is_bad || number % 9 == 0 { "female" } else { "male" }.into()
        }),
    );
    desk
}

#[test]
fn init_drafts_the_options_and_warns_only_of_protected_attributes_that_are_left_in_decisions() {
    let desk = desk_with_applicants();
    let warned = desk.run("init a.csv --label class --sensitive sex").err;
    assert!(
        warned.contains("\"sex\", \"age\"") && warned.contains("does not keep it out of decisions")
    );

    let options = "--protected sex,age --increasing arrears --decreasing income --required income";
    let ran = desk.run(&format!("init a.csv --label class {options} -o a.toml"));
    assert!(!ran.err.contains("protected attribute"), "{}", ran.err);
    desk.run("validate -c a.toml");
    let draft = desk.read("a.toml");
    for part in [
        "positive = \"bad\"",
        "\n[decide]",
        "name = \"arrears\"\ntype = \"number\"\nmonotone = \"increasing\"\n",
        "monotone = \"decreasing\"\nrequired = true\n",
        "protected = true\ngroups = [32.0, 47.0, 62.0]\n",
    ] {
        assert!(draft.contains(part), "{part:?} is not in:\n{draft}");
    }
    assert_eq!(draft.matches("\nprotected = true").count(), 2);
}

#[test]
fn no_model_answer_or_perturbed_file_depends_on_a_protected_column() {
    let desk = desk_with_applicants();
    desk.write("b.csv", applicants(|number, _| ["", "x", &"long".repeat(99)][number % 3].into()));
    desk.run("init a.csv --label class --protected sex -o a.toml");
    let outputs = |file: &str, options: &str| {
        desk.run(&format!("evaluate {file} {options} --save-snapshot m"));
        let hidden = "--sensitive income --method block -o - --output-format csv";
        let perturbed = desk.run(&format!("perturb {file} {options} {hidden}")).out;
        [
            desk.read("m"),
            desk.run(&format!("model predict {file} --snapshot m -c a.toml")).out,
            perturbed,
        ]
    };
    for options in ["--label class --protected sex", "-c a.toml"] {
        let first = outputs("a.csv", options);
        assert!(first == outputs("b.csv", options), "{options}");
        assert!(first.iter().all(|text| !text.contains("\"sex\"") && !text.contains("female")));
    }
    desk.run("evaluate a.csv --label class --save-snapshot m");
    for command in ["model predict a.csv", "model export", "run --role decide"] {
        desk.refuses(
            2,
            &format!("{command} --snapshot m -c a.toml"),
            "\"sex\", which is protected",
        );
    }
}

#[test]
fn a_column_that_repeats_a_protected_one_is_left_out() {
    let desk = Desk::new();
    desk.write("a.csv", applicants(|_, _| "x".into()).replacen("income", "old_age", 1));
    let ran = desk.run("init a.csv --label class --protected age");
    assert!(ran.out.contains("\"old_age\" is left out, as it may repeat the protected \"age\""));
}

#[test]
fn settings_that_would_let_a_protected_value_out_or_that_cannot_hold_are_refused() {
    let desk = Desk::new();
    let sex = r#"{ name = "sex", type = "category", protected = true }"#;
    let age = r#"{ name = "now", type = "time", parts = ["hour"] }, { name = "born", type = "time" },
        { name = "age", type = "number", protected = true, span = { from = "born", to = "now", in = "years" } }"#;
    let validate = |fields: &str, record: &str| {
        let fields = format!(r#"fields = [{{ name = "pay", type = "number" }}, {fields}]"#);
        desk.write(
            "a.toml",
            format!("kafka.application_id = \"a\"\nrecord.label = \"class\"\n{record}\n{fields}"),
        );
        "validate -c a.toml"
    };
    desk.run(validate(&format!("{sex}, {age}"), ""));
    let number = |keys: &str| format!(r#"{{ name = "n", type = "number", {keys} }}"#);
    let cases = [
        (
            format!(r#"{sex}, {{ name = "x", type = "id", path = "/sex" }}"#),
            "",
            "\"x\" reads the protected",
        ),
        (sex.replace("}", r#", path = "/class" }"#), "", "record.label reads"),
        (sex.into(), r#"record.only = { path = "/sex", in = ["f"] }"#, "record.only reads"),
        (sex.into(), r#"record.keep_headers = ["Sex"]"#, "record.keep_headers reads"),
        (age.replace(r#""time" }"#, r#""time", parts = ["month"] }"#), "", "\"born.month\" reads"),
        (sex.replace("category", "id"), "", "protected id"),
        (number("protected = true, required = true"), "", "remove `required`"),
        (number("groups = [1]"), "", "is not protected"),
        (number("protected = true, groups = [62, 25]"), "", "rising order"),
        (number("monotone = \"increasing\""), "", "record.positive"),
        (number("monotone = \"up\""), "", "increasing, decreasing"),
        (number("reason_code = \"\""), "", "1 to 256 bytes"),
    ];
    for (fields, record, cause) in cases {
        desk.refuses(2, validate(&fields, record), cause);
    }
}

#[test]
fn options_that_contradict_each_other_or_a_column_s_type_are_refused() {
    let desk = desk_with_applicants();
    for (options, cause) in [
        ("--increasing age --decreasing age", "two directions"),
        ("--increasing sex", "is not a number"),
        ("--protected age --required age", "remove `required`"),
        ("--protected sex --public sex", "keep one"),
        ("--protected class", "is the label"),
        ("--required age --ignore age", "is left out"),
    ] {
        desk.refuses(2, &format!("init a.csv --label class {options}"), cause);
    }
}

#[test]
fn a_record_without_a_required_field_gets_a_null_answer_that_names_the_field() {
    let desk = desk_with_applicants();
    desk.run(
        "evaluate a.csv --label class --protected sex,age --required income --save-snapshot m",
    );
    desk.write("new.csv", "arrears,income\n90,1500\n,1500\n90,\n");
    let ran = desk.run("model predict new.csv --snapshot m");
    let told = ran.out.lines().map(|line| {
        let answer: Value = serde_json::from_str(line).unwrap();
        json!([answer["score"].is_number(), answer["why"], answer["missing"]])
    });
    assert_eq!(
        Value::from_iter(told),
        json!([
            [true, null, null],
            [false, "missing_field", ["arrears"]],
            [false, "missing_field", ["income"]]
        ])
    );
    assert!(ran.err.contains("2 records have no answer"), "{}", ran.err);
}
