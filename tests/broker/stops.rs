//! The faults at which scarpd stops, and the remedy that it names.

use rdkafka::producer::BaseRecord;

use crate::rig::checker::{Source, Topics, Windows, assert_promises};
use crate::rig::stream::{Stream, loans};
use crate::rig::{App, Ended, assert_says};

/// An application that has run and stopped, and has more input waiting.
fn interrupted(name: &str) -> (App, Stream) {
    let (app, mut stream) = loans(name);
    stream.feed(&app, 1000);
    app.run_through();
    stream.feed(&app, 1000);
    (app, stream)
}

#[track_caller]
fn assert_stops(app: &App, status: i32, words: &[&str]) {
    let Ended { code, text } = app.start("one").ended();
    assert_says(text.lines().last().unwrap(), words);
    assert_eq!(code, Some(status));
}

#[test]
#[ignore = "needs a real broker: run make test"]
fn a_write_that_the_broker_refuses_stops_it_and_loses_nothing() {
    let (app, _) = interrupted("refused");
    for topic in ["privacy", "predictions"].map(|topic| app.name(topic)) {
        app.kafka.configure(&topic, &[("max.message.bytes", "150")]);
        assert_stops(&app, 1, &[&topic, "refuses", "max.message.bytes"]);
        app.kafka.configure(&topic, &[("max.message.bytes", "1048588")]);
        if topic.ends_with("privacy") {
            let perturb = app.start_as("one", "perturb");
            app.settle_perturber();
            perturb.stop();
        }
    }
    app.run_through();
    assert_promises(&app, Windows::Block(10));
}

#[test]
#[ignore = "needs a real broker: run make test"]
fn offsets_that_retention_has_overtaken_stop_it_until_the_loss_is_accepted() {
    let (app, _) = interrupted("retention");
    let mut topics = Topics::read(&app);
    let published = topics.privacy[&1].last().unwrap().source;
    app.kafka.delete_before(&app.name("raw"), 1, 500);
    assert_stops(&app, 1, &["retention has overtaken partition 1", "499", "scarpd reset offsets"]);
    assert_says(&app.output("reset offsets"), &["goes on at offset 500", "Nothing has changed"]);
    assert_stops(&app, 1, &["retention has overtaken"]);
    app.output("reset offsets --execute");
    app.run_through();

    let is_left = |partition, offset| partition != 1 || offset <= published.offset || offset >= 500;
    topics.records.retain(|source, _| is_left(source.partition, source.offset));
    topics.bad.retain(|at| is_left(at.partition, at.offset) || topics.dead_letters.contains(at));
    topics.read_output(&app, crate::rig::Isolation::Committed);
    assert_eq!(topics.check(Windows::Block(10)), Ok(()));
    app.assert_equals_replay();
}

#[test]
#[ignore = "needs a real broker: run make test"]
fn offsets_that_the_group_has_lost_stop_it_and_come_back_from_their_backups() {
    let (app, mut stream) = interrupted("lost");
    for role in ["perturb", "learn"] {
        app.kafka.forget(&app.name(role));
        assert_stops(&app, 1, &["has lost its offset", "twice", "scarpd reset offsets"]);
        assert_says(&app.output("reset offsets --execute"), &["where it had stopped"]);
        stream.feed(&app, 500);
        app.run_through();
    }
    assert_promises(&app, Windows::Block(10));
}

#[test]
#[ignore = "needs a real broker: run make test"]
fn a_raw_topic_that_is_made_again_stops_it_even_while_it_runs() {
    let (app, mut stream) = loans("remade");
    stream.feed(&app, 300);
    let instance = app.start("one");
    app.settle();
    let before = Topics::read(&app);
    app.kafka.delete(&app.name("raw"));
    let mut app = app;
    // A producer that has written to the old topic would go on with its sequence numbers.
    app.kafka = crate::rig::Kafka::shared();
    app.kafka.create(&app.name("raw"), 3, &[]);
    stream.feed(&app, 1000);
    let Ended { code, text } = instance.ended();
    assert_says(&text, &["deleted and made again", "scarpd reset offsets"]);
    assert_eq!(code, Some(1));
    app.output("reset offsets --execute");
    app.run_through();

    let mut after = Topics::read(&app);
    after.dead_letters.drain(..before.dead_letters.len());
    for (shard, earlier) in &before.privacy {
        after.privacy.get_mut(shard).unwrap().drain(..earlier.len());
        after.predictions.get_mut(shard).unwrap().drain(..earlier.len());
    }
    assert_eq!(after.check(Windows::Block(10)), Ok(()));
    app.assert_equals_replay();
}

#[test]
#[ignore = "needs a real broker: run make test"]
fn a_changed_window_stops_it_and_after_a_kill_redacts_what_an_abort_may_have_covered() {
    let (mut app, mut stream) = loans("window");
    stream.feed(&app, 1000);
    let instance = app.start("one");
    app.settle();
    app.output("validate --connect");
    app.set("perturb.window=11");
    assert_says(&app.command("validate --connect").text, &["problem  perturb.window was 10"]);
    let refusal = app.command("reset settings --execute");
    assert_says(&refusal.text, &["an instance is running"]);
    assert_eq!(refusal.code, Some(1));
    instance.kill();

    stream.feed(&app, 100);
    assert_stops(&app, 2, &["perturb.window was 10 and is 11", "scarpd reset settings"]);
    assert_says(&app.output("reset settings"), &["with null", "Nothing has changed"]);
    assert_stops(&app, 2, &["perturb.window was 10 and is 11"]);
    app.output("reset settings --execute");
    assert_says(&app.run_through(), &["go out with null"]);
    stream.feed(&app, 1000);
    app.run_through();

    let topics = assert_promises(&app, Windows::Interrupted(&[10, 11]));
    let records = topics.privacy.values().flatten();
    let blind = records.filter(|record| record.fields.as_ref().unwrap().salary.is_none()).count();
    assert!((99..130).contains(&blind), "{blind} records have no salary");
}

#[test]
#[ignore = "needs a real broker: run make test"]
fn a_field_that_stops_being_sensitive_gets_the_loudest_warning() {
    let (mut app, _) = interrupted("disclose");
    app.toml = app.toml.replacen(r#""number", sensitive = true"#, r#""number""#, 1);
    assert_stops(&app, 2, &[r#""salary" is no longer sensitive"#, "scarpd reset settings"]);
    assert_says(&app.output("reset settings"), &["WARNING", "RAW VALUES WILL BE PUBLISHED"]);
}

#[test]
#[ignore = "needs a real broker: run make test"]
fn a_method_that_protects_less_gets_a_warning() {
    let (mut app, mut stream) = loans("weaker");
    let block = app.toml.clone();
    app.synthesize();
    stream.feed(&app, 100);
    app.run_through();
    app.toml = block;
    app.set("perturb.method=sliding");
    let warnings = ["DIFFERENTIAL PRIVACY ENDS", "RAW VALUES CAN BE WORKED OUT"];
    assert_says(&app.output("reset settings"), &warnings);
}

#[test]
#[ignore = "needs a real broker: run make test"]
fn a_damaged_or_newer_checkpoint_stops_it_until_the_model_is_reset() {
    let (app, _) = interrupted("damage");
    let topic = app.name("checkpoints");
    let stored = app.read("checkpoints");
    let replace = |ending: &str, value: &[u8]| {
        app.kafka.configure(&topic, &[("cleanup.policy", "delete")]);
        app.kafka.delete_before(&topic, 1, app.kafka.ends(&topic).unwrap()[1]);
        app.kafka.configure(&topic, &[("cleanup.policy", "compact")]);
        for message in stored.iter().filter(|message| message.partition == 1) {
            let is_changed = message.key().ends_with(ending);
            let value = if is_changed { value } else { message.value.as_ref().unwrap() };
            let key = message.key().as_bytes();
            app.kafka.send(BaseRecord::to(&topic).partition(1).key(key).payload(value));
        }
        app.kafka.flush();
    };
    replace("/0", &zstd::encode_all(&b"other bytes"[..], 1).unwrap());
    assert_stops(&app, 1, &["shard 1 is damaged", "scarpd reset model"]);
    replace("/manifest", br#"{"format":99}"#);
    assert_stops(&app, 1, &["shard 1 is in a newer format", "upgrade", "scarpd reset model"]);

    assert_says(&app.output("reset model --shard 1 --relearn --execute"), &["Generation 2"]);
    app.run_through();
    assert_eq!(Topics::read(&app).check(Windows::Block(10)), Ok(()));
    app.assert_models_equal(&app.replay());
    assert_eq!(app.read("predictions").last().unwrap().json()["model"]["generation"], 2);
}

#[test]
#[ignore = "needs a real broker: run make test"]
fn another_learner_stops_it_instead_of_dropping_the_model() {
    let (mut app, _) = interrupted("learner");
    app.set("learner.kind=hoeffding");
    assert_says(&app.command("validate --connect").text, &["problem  the model of shard"]);
    assert_stops(&app, 2, &["learnt under other settings", "scarpd reset model"]);
    assert_says(&app.output("reset model --execute"), &["starts empty"]);
    app.run_through();
    assert_eq!(Topics::read(&app).check(Windows::Block(10)), Ok(()));
    assert_eq!(app.read("models").last().unwrap().json()["learner"], "hoeffding");
}

#[test]
#[ignore = "needs a real broker: run make test"]
fn a_compacted_raw_topic_is_refused_unless_it_is_allowed() {
    let (mut app, mut stream) = loans("compacted");
    stream.feed(&app, 100);
    app.kafka.configure(&app.name("raw"), &[("cleanup.policy", "compact")]);
    assert_stops(&app, 2, &["is compacted", "topics.allow_compacted"]);
    app.set("topics.allow_compacted=true");
    app.run_through();
    assert_eq!(Topics::read(&app).check(Windows::Block(10)), Ok(()));
}

/// The last commit in partition 0 of the raw topic, from its backup.
fn raw_commit(app: &App) -> (i64, String) {
    let backup =
        app.read("checkpoints").iter().rfind(|it| it.key() == "mark/raw/0").unwrap().json();
    (backup["offset"].as_i64().unwrap(), backup["metadata"].as_str().unwrap().to_owned())
}

fn overwrite_backup(app: &App, key: &str, value: &str) {
    let topic = app.name("checkpoints");
    app.kafka
        .send(BaseRecord::to(&topic).partition(0).key(key.as_bytes()).payload(value.as_bytes()));
    app.kafka.flush();
}

#[test]
#[ignore = "needs a real broker: run make test"]
fn offsets_that_were_moved_stop_it_and_are_accepted_forwards_but_never_backwards() {
    let (app, mut stream) = interrupted("moved");
    let move_to =
        |offset| app.kafka.commit(&app.name("perturb"), (&app.name("raw"), 0), offset, "");
    move_to(5);
    assert_stops(&app, 1, &["something other than scarpd", "to 5", "scarpd reset offsets"]);
    assert_says(&app.output("reset offsets --execute"), &["where it had stopped"]);
    app.run_through();
    let mut topics = Topics::read(&app);
    assert_eq!(topics.check(Windows::Block(10)), Ok(()));

    let from = raw_commit(&app).0;
    stream.feed(&app, 600);
    move_to(from + 50);
    assert_says(&app.output("reset offsets --execute"), &["50 offsets are never read"]);
    app.run_through();
    topics.read_input(&app);
    let is_skipped = |at: &Source| at.partition == 0 && (from..from + 50).contains(&at.offset);
    topics.records.retain(|at, _| !is_skipped(at));
    topics.bad.retain(|at| !is_skipped(at) || topics.dead_letters.contains(at));
    topics.read_output(&app, crate::rig::Isolation::Committed);
    assert_eq!(topics.check(Windows::Block(10)), Ok(()));
}

/// One broker cannot lose the end of a log, so the commit is put past the end instead.
#[test]
#[ignore = "needs a real broker: run make test"]
fn a_truncated_partition_stops_it_and_continues_at_its_new_end() {
    let (app, mut stream) = interrupted("truncated");
    let end = app.kafka.ends(&app.name("raw")).unwrap()[0];
    let mut metadata: serde_json::Value = serde_json::from_str(&raw_commit(&app).1).unwrap();
    metadata["windows"]["seen"] = (end + 100).into();
    app.kafka.commit(&app.name("perturb"), (&app.name("raw"), 0), end + 100, &metadata.to_string());
    assert_stops(&app, 1, &["partition 0", "has been truncated", "scarpd reset offsets"]);
    assert_says(&app.output("reset offsets --execute"), &[&format!("goes on at offset {end}")]);
    let before = Topics::read(&app).privacy[&0].len();
    stream.feed(&app, 300);
    app.run_through();
    let sources =
        Topics::read(&app).privacy[&0][before..].iter().map(|one| one.source).collect::<Vec<_>>();
    let offsets: Vec<_> =
        sources.iter().filter(|at| at.partition == 0).map(|at| at.offset).collect();
    assert_eq!(offsets[..3], [end, end + 1, end + 2]);
}

#[test]
#[ignore = "needs a real broker: run make test"]
fn a_damaged_record_of_the_start_stops_it_instead_of_publishing_history() {
    let (mut app, mut stream) = loans("start");
    app.set("kafka.start=latest");
    stream.feed(&app, 300);
    app.kafka.create(&app.name("checkpoints"), 2, &[("cleanup.policy", "compact")]);
    overwrite_backup(&app, "mark/start", r#"{"raw/0":"#);
    assert_stops(&app, 1, &[r#""latest" began is damaged"#, "scarpd reset offsets"]);
    assert_says(&app.output("reset offsets --execute"), &["goes on at offset 100, the end"]);
    stream.feed(&app, 300);
    app.run_through();
    let privacy = Topics::read(&app).privacy;
    assert_eq!(privacy.values().flatten().map(|one| one.source.offset).min(), Some(100));
}

#[test]
#[ignore = "needs a real broker: run make test"]
fn a_damaged_or_newer_backup_of_lost_offsets_stops_it_and_nothing_is_published_twice() {
    let (app, _) = interrupted("backup");
    app.kafka.forget(&app.name("perturb"));
    overwrite_backup(&app, "mark/raw/0", r#"{"format":2}"#);
    assert_stops(&app, 1, &["mark/raw/0", "newer format"]);
    for damaged in ["{", r#"{"offset":330,"metadata":"{"}"#] {
        overwrite_backup(&app, "mark/raw/0", damaged);
        assert_stops(&app, 1, &["its backup", "is damaged", "scarpd reset offsets"]);
    }
    assert_says(&app.output("reset offsets --execute"), &["nothing is published twice"]);
    app.run_through();
    let privacy = Topics::read(&app).privacy;
    let sources: Vec<_> = privacy.values().flatten().map(|one| one.source).collect();
    assert_eq!(sources.len(), std::collections::BTreeSet::from_iter(&sources).len());
}
