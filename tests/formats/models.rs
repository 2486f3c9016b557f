//! A stored model and a snapshot of each learner, as the first release wrote them.

use std::fs;
use std::path::Path;

use scarpd::dataset::generate::{Generator, GeneratorSettings, Stream};
use scarpd::learn::{LearnerKind, LearnerSettings, Model, SnapshotPredictor};
use scarpd::model::{ModelId, Snapshot};
use scarpd::record::Record;
use serde_json::Value;

/// The examples were learnt from this many of the stream's records.
const LEARNT: u64 = 1200;

fn stream() -> Generator {
    let settings = GeneratorSettings { noise: 0.02, ..GeneratorSettings::new(Stream::Loans) };
    Generator::new(&settings).unwrap()
}

fn settings(kind: LearnerKind) -> LearnerSettings {
    LearnerSettings { kind, max_rules: Some(12), ..LearnerSettings::default() }
}

fn example(name: String) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/models").join(name)).unwrap()
}

fn stored(kind: LearnerKind) -> Vec<u8> {
    zstd::decode_all(&example(format!("{kind}.1.zst"))[..]).unwrap()
}

#[test]
fn each_stored_model_opens_and_answers_as_its_snapshot_does() {
    for kind in LearnerKind::ALL {
        let (mut stream, mut record) = (stream(), Record::default());
        let mut model = Model::restore(&stored(kind), &settings(kind), stream.schema()).unwrap();
        let snapshot = Snapshot::from_json(&example(format!("{kind}.1.json"))).unwrap();
        assert_eq!((model.version(), snapshot.model.version), (LEARNT, LEARNT));
        let predictor = SnapshotPredictor::new(&snapshot, stream.schema()).unwrap();
        model.conclude();
        for _ in 0..500 {
            stream.next(&mut record);
            let label = model.predict(&record.values).rules_label.unwrap();
            let said = predictor.predict(&record.values).label;
            assert_eq!(said, Some(model.labels()[label as usize].as_str()), "{kind}");
        }
    }
}

/// A restart learns again from the records since its checkpoint. A release that learnt differently
/// would go on from a model other than the one that made the published predictions.
#[test]
fn each_learner_still_learns_the_stored_bytes_from_the_same_records() {
    for kind in LearnerKind::ALL {
        let (mut stream, mut record) = (stream(), Record::default());
        let mut model = Model::new(&settings(kind), stream.schema());
        for _ in 0..LEARNT {
            stream.next(&mut record);
            model.predict(&record.values);
            model.learn_predicted(&record.values, record.label.as_deref().unwrap());
        }
        let id = ModelId { generation: 1, shard: 0, version: LEARNT };
        let snapshot = model.snapshot(id, Value::Null, Value::Null);
        assert!(model.save() == stored(kind), "{kind}");
        assert_eq!(snapshot, Snapshot::from_json(&example(format!("{kind}.1.json"))).unwrap());
    }
}
