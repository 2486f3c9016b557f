//! What a risk committee signs: protected fields, required fields, pinned thresholds and shadows.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::rig::decisions::{answer, assert_models_give_them_again, each_decided_once};
use crate::rig::listener::Listener;
use crate::rig::{App, Instance, Kafka, Stored, assert_says, wait_until};

const SETTINGS: &str = r#"
fields = [
  { name = "loan", type = "id" },
  { name = "arrears", type = "number", reason_code = "R01" },
  { name = "job", type = "category", required = false },
  { name = "sex", type = "category", protected = true },
  { name = "age", type = "number", protected = true, groups = [25, 62] },
]
record = { label = "class", positive = "bad", key_field = "loan", keep_time = false }
decide = { listen = "127.0.0.1:0", max_wait = "0s" }
"#;

/// An applicant without protected values. The risk rises with the arrears.
fn applicant(number: u64) -> Value {
    let dice = &mut ChaCha8Rng::seed_from_u64(number);
    let (arrears, job) =
        (dice.random_range(0..100), ["clerk", "nurse", "pilot"][number as usize % 3]);
    let class = if dice.random_range(0..127) < arrears { "bad" } else { "good" };
    json!({ "loan": format!("L{number}"), "arrears": arrears, "job": job, "class": class })
}

fn application(name: &str) -> App {
    let app = App::new(Kafka::shared(), name, SETTINGS);
    app.kafka.create(&app.name("raw"), 1, &[]);
    app
}

fn send(app: &App, records: impl IntoIterator<Item = impl ToString>) {
    records.into_iter().for_each(|record| app.kafka.put(&app.name("raw"), 0, record.to_string()));
    app.kafka.flush();
}

fn start_deciding(app: &App) -> (Instance, Listener) {
    let instance = app.start_as("decider", "decide");
    instance.await_ready();
    let listener = Listener::of(&instance);
    (instance, listener)
}

type KeyAndValue = (Option<Vec<u8>>, String);

/// All that one run of the daemon has put out, by topic, and its figures about the decisions.
struct Outputs {
    topics: BTreeMap<&'static str, Vec<KeyAndValue>>,
    figures: Vec<String>,
    group_figures: BTreeMap<String, f64>,
    decisions: Vec<Value>,
}

/// Runs every role under one pinned model. `protected` gives each record's further JSON members.
fn run_with(name: &str, protected: impl Fn(u64) -> String) -> Outputs {
    let app = application(name);
    let history = String::from_iter((5000..7000).map(|number| format!("{}\n", applicant(number))));
    std::fs::write(app.path("history.jsonl"), history).unwrap();
    app.output("evaluate history.jsonl --save-snapshot model.json");
    app.output("model pin --snapshot model.json --threshold 0.3 --execute");
    send(
        &app,
        (0..610).map(|number| {
            let mut record = applicant(number);
            if number % 61 == 60 {
                record["arrears"] = "many".into();
            }
            format!("{},{}}}", record.to_string().trim_end_matches('}'), protected(number))
        }),
    );
    let instance = app.start_as("one", "perturb,learn,decide");
    instance.await_ready();
    app.settle();
    app.settle_decider();
    wait_until("all is counted", || instance.metric("scarpd_decisions_total", "topic") == 600.0);
    let metrics = instance.get("/metrics").1;
    let log = instance.stop();

    let named = |prefix: &'static str| metrics.lines().filter(move |line| line.starts_with(prefix));
    let figures = [
        "scarpd_rejected",
        "scarpd_malformed",
        "scarpd_decision_missing",
        "scarpd_decision_unfamiliar",
    ];
    let of_used = named("scarpd_decision_a").filter(|line| line.contains("used"));
    let sample = |line: &str| {
        line.rsplit_once(' ').map(|(series, value)| (series.into(), value.parse().unwrap()))
    };
    let bytes = |message: Stored| {
        assert!(message.headers.is_empty());
        // A dead letter names the raw topic, and so the application.
        (message.key, String::from_utf8(message.value.unwrap()).unwrap().replace(&app.id, "app"))
    };
    let topics = ["privacy", "predictions", "decisions", "dead_letters"];
    let mut topics =
        BTreeMap::from(topics.map(|it| (it, Vec::from_iter(app.read(it).into_iter().map(bytes)))));
    // How many snapshots come before the last one depends on the clock.
    topics.insert("models", Vec::from_iter(app.read("models").pop().map(bytes)));
    let stored = ["models", "checkpoints", "pins", "decision_offsets"].map(|topic| app.read(topic));
    let stored = stored
        .into_iter()
        .flatten()
        .map(|it| String::from_utf8_lossy(&it.value.unwrap_or_default()).into());
    for text in stored.chain([log]) {
        assert!(!["\"sex\"", "female", "rarely"].iter().any(|word| text.contains(word)), "{text}");
    }
    assert!(!metrics.contains("rarely"));
    Outputs {
        topics,
        figures: figures.into_iter().flat_map(named).chain(of_used).map(String::from).collect(),
        group_figures: named("scarpd_decision_group").filter_map(sample).collect(),
        decisions: app.read("decisions").iter().map(Stored::json).collect(),
    }
}

#[test]
#[ignore = "needs a real broker: run make test"]
fn changing_a_protected_field_changes_no_byte_of_any_output_but_the_group_figures() {
    // Here the sex gives the label away, so a model that could see it would use it.
    let is_female = |number: u64| applicant(number)["class"] == "bad" || number.is_multiple_of(5);
    let first = run_with("protected-one", |number| {
        let sex = if is_female(number) { "female" } else { "male" };
        format!(r#""sex":"{sex}","age":{}"#, 20 + number % 44)
    });
    let second = run_with("protected-two", |number| match number % 8 {
        0 => r#""sex":"rarely","age":"old""#.into(),
        1 => r#""sex":{"is":["rarely"]},"age":1e400"#.into(),
        2 => r#""sex":"female","sex":"male""#.into(),
        3 => format!(r#""sex":"{}","age":null"#, "rarely".repeat(100)),
        _ => r#""sex":"male","age":70"#.into(),
    });
    for (topic, messages) in &first.topics {
        assert!(!messages.is_empty(), "{topic}");
        assert_eq!(messages, &second.topics[topic], "{topic}");
    }
    assert_eq!(first.figures, second.figures);
    assert_eq!(first.topics["dead_letters"].len(), 10);

    let groups = |outputs: &Outputs| {
        let sizes = outputs.group_figures.keys().filter(|series| series.contains("_records"));
        Vec::from_iter(sizes.map(|series| series.split('"').nth(3).unwrap().to_owned()))
    };
    assert_eq!(groups(&first), ["25 to under 62", "female", "male"]);
    assert_eq!(groups(&second), ["62 and over", "male"]);

    let number = |decision: &Value| decision["source"]["offset"].as_u64().unwrap();
    let mut women = Vec::from_iter(first.decisions.iter().filter(|it| is_female(number(it))));
    women.truncate(women.len() / 100 * 100);
    let share = |predicted: &str, actual: Option<&str>| {
        let among = women.iter().filter(|it| actual.is_none_or(|actual| it["actual"] == actual));
        among.clone().filter(|it| it["predicted"] == predicted).count() as f64
            / among.count() as f64
    };
    for (name, expected) in [
        ("flagged", share("bad", None)),
        ("false_positive", share("bad", Some("good"))),
        ("false_negative", share("good", Some("bad"))),
    ] {
        let series = format!(r#"scarpd_decision_group_{name}_ratio{{field="sex",group="female"}}"#);
        assert!(0.0 < expected && expected < 1.0);
        assert_eq!(first.group_figures[&series], expected, "{name}");
    }
}

#[test]
#[ignore = "needs a real broker: run make test"]
fn a_pin_keeps_its_threshold_and_label_whatever_the_settings_become_and_its_decisions_replay() {
    let mut app = application("pinned-policy");
    send(&app, (0..1000).map(applicant));
    app.run_through();
    app.set("decide.threshold=0.3");
    assert_says(
        &app.output("model pin --approver Ada --execute"),
        &["\"bad\" from a score of 0.3"],
    );
    assert_says(&app.output("model pin --execute"), &["nothing to change"]);

    app.set("decide.threshold=0.9").set("record.positive=good");
    let (decider, listener) = start_deciding(&app);
    let risky = json!({ "arrears": 95, "job": "clerk" }).to_string();
    let mut sent = 1000;
    let mut decide_under = |threshold: Value, positive: &str| {
        wait_until("the pin is in use", || {
            let decision = listener.post("/predict", &risky).1;
            decision["threshold"] == threshold
                && decision["score"] == decision["probabilities"][positive]
        });
        send(&app, (sent..sent + 50).map(applicant));
        sent += 50;
        app.settle_decider();
    };
    decide_under(json!(0.3), "bad");
    app.output("model pin --threshold 0.6 --approver Bo --execute");
    decide_under(json!(0.6), "good");
    app.output("model pin --threshold none --execute");
    decide_under(Value::Null, "good");
    for (threshold, positive) in [(0.6, "good"), (0.3, "bad")] {
        app.output("model rollback --execute");
        decide_under(json!(threshold), positive);
    }
    assert_says(&decider.stop(), &["decide.threshold is 0.9, and the pin of shard 0 overrules it"]);
    let decided = each_decided_once(&app);
    for decision in decided[..1050].iter().map(|one| &one.decision) {
        assert_eq!(decision["predicted"] == "bad", decision["score"].as_f64().unwrap() >= 0.3);
    }
    assert_models_give_them_again(&app, &decided);

    let history: Value = serde_json::from_str(&app.output("model history --json")).unwrap();
    let policy = |event: &Value| json!([event["threshold"], event["positive"], event["approver"]]);
    let (by_ada, by_bo) = (json!([0.3, "bad", "Ada"]), json!([0.6, "good", "Bo"]));
    assert_eq!(
        Value::from_iter(history.as_array().unwrap().iter().map(policy)),
        json!([by_ada, by_bo, [null, "good", null], by_bo, by_ada])
    );
    assert_says(&app.output("model history"), &["Approver", "Ada", "0.6"]);
    assert_says(
        &app.output("model show --pinned"),
        &["\"Ada\"", "0.3", "Required: \"arrears\"", "R01"],
    );

    // The file carries the policy to a machine without the pins topic.
    std::fs::write(app.path("signed.json"), app.output("model show --pinned --json")).unwrap();
    std::fs::write(app.path("one.jsonl"), decided[0].raw.to_string()).unwrap();
    let again = serde_json::from_str(&app.output("model predict one.jsonl --snapshot signed.json"));
    assert_eq!(answer(&again.unwrap()), answer(&decided[0].decision));
}

#[test]
#[ignore = "needs a real broker: run make test"]
fn missing_unfamiliar_and_shadow_are_the_same_on_the_topic_over_http_and_from_a_file() {
    let mut app = application("required");
    send(&app, (0..1000).map(applicant));
    app.run_through();
    app.output("model pin --threshold 0.3 --execute");
    // These changes need no reset, and reach the newest model but not the pinned one.
    app.toml = app.toml.replace("required = false", "required = true").replace("R01", "R02");
    send(&app, (1000..1500).map(applicant));
    app.run_through();
    assert_says(&app.output("model show"), &["Required: \"arrears\", \"job\"", "R02"]);
    let dry_run = app.command("model pin --version 1000").text;
    assert_says(&dry_run, &["another `reason_code`", "the pinned threshold of 0.3 will end"]);

    app.set("decide.shadow=true").set("kafka.start=latest");
    let (decider, listener) = start_deciding(&app);
    let kinds = [
        json!({ "loan": "A", "arrears": 90, "job": "clerk" }),
        json!({ "loan": "B", "arrears": null, "job": "clerk" }),
        json!({ "loan": "C", "arrears": 9000, "job": "clerk" }),
        json!({ "loan": "D", "arrears": 90 }),
    ];
    send(&app, kinds.iter().cycle().take(100));
    wait_until("all is counted", || decider.metric("scarpd_decisions_total", "topic") == 100.0);
    for name in ["missing", "unfamiliar"] {
        assert_eq!(decider.metric(&format!("scarpd_decision_{name}_ratio"), "arrears"), 0.25);
    }
    let decisions = Vec::from_iter(app.read("decisions").iter().take(4).map(Stored::json));
    let [whole, blank, far, jobless] = &decisions[..] else { unreachable!() };
    assert_eq!(whole["principal_reasons"][0]["code"], "R01");
    assert_eq!([&whole["model"]["version"], &whole["shadow"]["model"]["version"]], [1000, 1500]);
    assert_eq!(
        json!([blank["predicted"], blank["why"], blank["missing"], blank["shadow"]["score"]]),
        json!([null, "missing_field", ["arrears"], null])
    );
    assert_eq!(json!([far["predicted"], far["unfamiliar"]]), json!(["bad", ["arrears"]]));
    assert!(jobless["score"].is_number() && jobless["shadow"]["score"].is_null());

    let lines = String::from_iter(kinds.iter().map(|record| format!("{record}\n")));
    std::fs::write(app.path("kinds.jsonl"), lines).unwrap();
    let predict = |options: &str| {
        let answers = app.output(&format!("model predict kinds.jsonl{options}"));
        Vec::from_iter(answers.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()))
    };
    let (pinned, newest) = (predict(" --pinned"), predict(""));
    for (nth, decision) in decisions.iter().enumerate() {
        assert_eq!(decision["shadow"]["score"], newest[nth]["score"]);
        for other in [&listener.post("/predict", kinds[nth].to_string()).1, &pinned[nth]] {
            assert_eq!(answer(other), answer(decision));
            assert_eq!([&other["shadow"], &other["why"]], [&decision["shadow"], &decision["why"]]);
        }
    }
    assert_ne!(whole["score"], whole["shadow"]["score"]);
    decider.stop();
}
