//! An older release is killed while records wait for their labels, and this build carries on.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rdkafka::producer::BaseRecord;
use scarpd::settings::Settings;
use scarpd_core::runtime::{Lookup, Role, Topic};
use serde_json::Value;

use crate::rig::checker::{Topics, Windows, assert_drawn_and_measured_once};
use crate::rig::decisions::{Decided, assert_models_give_them_again, each_decided_once};
use crate::rig::stream::{SETTINGS, Stream, loans_of};
use crate::rig::{App, Kafka, Stored};

/// Each recorded release has a folder here. A recording has all topics by their keys, in postcard and
/// zstd.
const RECORDINGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/application");
const RECORDED_MESSAGES: u64 = 1505;
const COMPACTED: [&str; 4] = ["models", "checkpoints", "pins", "sealed_state"];

type Recording = BTreeMap<String, Vec<Stored>>;

/// The application of the recording in `file`. Its labels are 400 records late.
fn recorded_application(file: &Path, method: &str) -> (App, Stream) {
    // A sealed batch names its application, so the id is the same when recorded and when restored.
    let release = file.parent().and_then(Path::file_name).unwrap().display();
    let id = format!("recorded-{release}-{method}");
    let (mut app, mut stream) = loans_of(App::with_id(Kafka::shared(), id, SETTINGS));
    if method == "synthesize" {
        app.synthesize();
    }
    // The recording grows old, and its open windows must not expire for that.
    app.set("learner.shards=1").set("perturb.max_wait=100y").set("learner.checkpoint_interval=1h");
    stream.delay_labels(&mut app, 400);
    (app, stream)
}

/// Checks that each record has one prediction, from one model that never went backwards, and that
/// this model has learnt from every one of them. Returns how many there are.
#[track_caller]
fn assert_one_model_has_learnt_each_record_once(app: &App) -> usize {
    let predictions: Vec<Value> = app.read("predictions").iter().map(Stored::json).collect();
    let sources: BTreeSet<_> = predictions.iter().map(|one| one["source"].to_string()).collect();
    assert_eq!(sources.len(), predictions.len(), "a record was predicted twice");
    let privacy = app.read("privacy");
    let records = privacy.iter().map(Stored::json).filter(|one| one["kind"] == "record");
    assert!(
        records
            .map(|one| one["source"].clone())
            .eq(predictions.iter().map(|one| one["source"].clone()))
    );
    assert!(predictions.iter().all(|one| one["model"]["generation"] == 1));
    assert!(predictions.iter().map(|one| one["model"]["version"].as_u64().unwrap()).is_sorted());
    let last = app.read("models").last().unwrap().json();
    assert_eq!(last["model"]["version"], predictions.len(), "a waiting record was lost");
    predictions.len()
}

/// Puts a recording's messages and offsets on the broker. Kafka gives the new topics new ids, so
/// these replace the recorded ones in the commits. All else is byte for byte what the release wrote.
fn restore(app: &App, mut recording: Recording) {
    for topic in recording.keys().filter(|topic| !matches!(topic.as_str(), "raw" | "labels")) {
        let policy = if COMPACTED.contains(&topic.as_str()) { "compact" } else { "delete" };
        app.kafka.create(&app.name(topic), 1, &[("cleanup.policy", policy)]);
    }
    let names = [("brokers", &app.kafka.address), ("application_id", &app.id)];
    let settings = Settings::parse("", names.map(|(key, value)| format!("kafka.{key}={value}")));
    let cluster = settings.unwrap().cluster().unwrap();
    let mut inspector = scarpd_kafka::Inspector::new(&cluster, Role::PERTURB).unwrap();
    let mut commits = BTreeMap::new();
    let inputs = [
        (Topic::Raw, "perturb"),
        (Topic::Labels, "perturb"),
        (Topic::Sealed, "synthesize"),
        (Topic::Privacy, "learn"),
    ];
    for (topic, group) in inputs {
        if !recording.contains_key(&topic.to_string()) {
            continue;
        }
        let id = inspector.describe(topic).unwrap().id;
        for message in recording.get_mut("checkpoints").unwrap() {
            let Some(partition) = message.key().strip_prefix(&format!("mark/{topic}/")) else {
                continue;
            };
            let (partition, backup) = (partition.parse::<i32>().unwrap(), message.json());
            let metadata = backup["metadata"].as_str().unwrap();
            let recorded_id = serde_json::from_str::<Value>(metadata).unwrap()["topic_id"].clone();
            let with_new_id = |json: &str| json.replace(recorded_id.as_str().unwrap(), &id);
            let value = String::from_utf8(message.value.take().unwrap()).unwrap();
            message.value = Some(with_new_id(&value).into_bytes());
            commits.insert(
                (group, topic, partition),
                (backup["offset"].clone(), with_new_id(metadata)),
            );
        }
    }
    for (topic, messages) in &recording {
        let name = app.name(topic);
        if !matches!(topic.as_str(), "raw" | "labels" | "checkpoints") {
            app.kafka.restore(&name, messages);
            continue;
        }
        let mut next = 0;
        for message in messages {
            // Both roles write the checkpoints, so their markers can stand side by side.
            for _ in (next..message.offset).filter(|_| topic == "checkpoints") {
                app.kafka.send(BaseRecord::to(&name).partition(0).key(&b"marker"[..]).payload(b""));
            }
            next = message.offset + 1;
            let mut record = BaseRecord::to(&name).partition(message.partition);
            (record.key, record.payload) = (message.key.as_deref(), message.value.as_deref());
            app.kafka.send(record);
        }
        app.kafka.flush();
    }
    for ((group, topic, partition), (offset, metadata)) in commits {
        let place = (&*app.name(&topic.to_string()), partition);
        app.kafka.commit(&app.name(group), place, offset.as_i64().unwrap(), &metadata);
    }
}

/// Restores a recording, sends more records and the labels that are owed, and runs this build.
fn carry_on(file: &str, method: &str, windows: Windows) -> App {
    let file = Path::new(RECORDINGS).join(file);
    let compressed = std::fs::read(&file).unwrap();
    let recording = postcard::from_bytes(&zstd::decode_all(&compressed[..]).unwrap()).unwrap();
    let (app, mut stream) = recorded_application(&file, method);
    restore(&app, recording);
    assert!(!app.is_checkpointed(), "the recording should need a replay");
    stream.sent = RECORDED_MESSAGES;
    stream.feed(&app, 1000);
    stream.finish(&app);
    let log = app.run_through();
    assert!(
        log.lines().all(|line| !line.contains("WARN") || line.contains("dead letter")),
        "{log}"
    );
    assert_eq!(Topics::read(&app).check(windows), Ok(()));
    assert!(assert_one_model_has_learnt_each_record_once(&app) > 2400);
    app
}

/// Decides on every record, and checks that the model which the release pinned did so. The settings
/// have a threshold of 0.25, which applies only to an older pin, without a policy of its own.
#[track_caller]
fn assert_the_pin_holds(app: &mut App, threshold: Option<f64>) {
    app.set("record.positive=refuse").set("decide.threshold=0.25");
    let pins: Value = serde_json::from_str(&app.output("model history --json")).unwrap();
    let decider = app.start_as("decider", "decide");
    app.settle_decider();
    decider.stop();
    let decided = each_decided_once(app);
    for model in decided.iter().map(|one| &one.decision["model"]) {
        assert_eq!(model["pinned"], true);
        assert_eq!(model["version"], pins[0]["model"]["version"]);
    }
    for Decided { decision, .. } in decided.iter().filter(|one| one.decision["missing"].is_null()) {
        assert_eq!(decision["threshold"].as_f64(), threshold);
        let (predicted, score) = (&decision["predicted"], decision["score"].as_f64().unwrap());
        match threshold {
            Some(threshold) => assert_eq!(predicted == "refuse", score >= threshold),
            None => assert!(decision["confidence"].as_f64().unwrap() >= 0.5),
        }
    }
    assert_models_give_them_again(app, &decided);
}

#[test]
#[ignore = "needs a real broker: run make test"]
fn this_build_carries_on_from_what_the_first_release_left_in_kafka() {
    carry_on("1/killed.zst", "block", Windows::Block(10));
}

#[test]
#[ignore = "needs a real broker: run make test"]
fn this_build_carries_on_from_a_killed_release_with_a_pin() {
    assert_the_pin_holds(&mut carry_on("2/block.zst", "block", Windows::Block(10)), Some(0.25));
}

#[test]
#[ignore = "needs a real broker: run make test"]
fn this_build_carries_on_from_the_sealed_topics_of_a_killed_release() {
    let mut app = carry_on("2/synthesize.zst", "synthesize", Windows::Synthesized);
    assert!(assert_drawn_and_measured_once(&app) > 0);
    assert_the_pin_holds(&mut app, Some(0.25));
}

#[test]
#[ignore = "needs a real broker: run make test"]
fn this_build_carries_on_from_sealed_batches_that_name_their_application() {
    let mut app = carry_on("3/synthesize.zst", "synthesize", Windows::Synthesized);
    assert!(assert_drawn_and_measured_once(&app) > 0);
    assert_the_pin_holds(&mut app, None);
}

/// These need the binary of a release, so `make test` leaves them out.
mod older_binary {
    use super::*;
    use crate::rig::wait_until;

    const TOPICS: &str = "raw labels privacy predictions models dead_letters checkpoints pins";

    fn variable(name: &str) -> String {
        let value = std::env::var(name).ok().filter(|value| !value.is_empty());
        value.unwrap_or_else(|| panic!("{name} is not set: see `make upgrade` in docs/recovery.md"))
    }

    #[test]
    #[ignore = "needs an older binary and a real broker: run make upgrade"]
    fn is_killed_halfway_through_a_file_and_this_build_carries_on() {
        let mut app = App::new(Kafka::shared(), "older", "");
        let this_build = std::mem::replace(&mut app.binary, variable("OLD").into());
        let data = std::fs::read_to_string(variable("DATA")).unwrap();
        let with_id = |(row, line)| match row {
            0 => format!("row_id,{line}\n"),
            _ => format!("r{row},{line}\n"),
        };
        let rows = data.lines().count() - 1;
        let numbered: String = data.lines().enumerate().map(with_id).collect();
        std::fs::write(app.path("data.csv"), numbered).unwrap();
        app.toml = app.output(&format!("init data.csv {} --late-labels row_id", variable("FLAGS")));
        app.set("learner.checkpoint_interval=3s");

        let (rate, delay) = (rows.div_ceil(20), rows / 20);
        let old = app.start("one");
        let producer = app.spawn(&format!("produce data.csv --rate {rate} --label-delay {delay}"));
        let predicted = || old.metric("scarpd_records_total", "learn");
        wait_until("half the file is predicted", || predicted() >= rows as f64 / 2.0);
        let (predicted, waiting) = (predicted(), old.metric("scarpd_pending_records", ""));
        old.kill();
        assert!(predicted < rows as f64 * 0.9 && waiting > 0.0, "the kill came too late");

        app.binary = this_build;
        let new = app.start("one");
        assert_eq!(producer.ended().code, Some(0));
        app.settle();
        new.stop();
        let published = assert_one_model_has_learnt_each_record_once(&app);
        assert_eq!(published, rows - rows % 10);
        println!(
            "killed after {predicted} of {rows} records, with {waiting} waiting for a label; \
             {published} were published and learnt once, and the rest are in the open window"
        );
    }

    #[test]
    #[ignore = "needs an older binary and a real broker: run make record-release"]
    fn is_recorded_for_later_builds() {
        let folder = PathBuf::from(variable("RECORDING"));
        std::fs::create_dir_all(&folder).unwrap();
        for (method, own_topics) in
            [("block", &[][..]), ("synthesize", &["sealed", "sealed_state"])]
        {
            let file = folder.join(format!("{method}.zst"));
            let (mut app, mut stream) = recorded_application(&file, method);
            app.binary = variable("OLD").into();
            stream.feed(&app, 1000);
            app.run_through();
            app.output("model pin --execute");
            let instance = app.start("one");
            stream.feed(&app, RECORDED_MESSAGES - 1000);
            app.settle();
            instance.kill();
            let topics = TOPICS.split(' ').chain(own_topics.iter().copied());
            let recording: Recording = topics.map(|it| (it.to_owned(), app.read(it))).collect();
            let bytes = postcard::to_stdvec(&recording).unwrap();
            let compressed = zstd::encode_all(&bytes[..], 19).unwrap();
            std::fs::write(file, compressed).unwrap();
        }
    }
}
