//! A stored model and a snapshot of each learner, in each format that a release has written.
//!
//! They prove that old state opens whole. They do not hold a learner to learning as it once did.

use std::fs;
use std::path::Path;

use scarp::online::Workspace;
use scarp::snapshot::SnapshotField;
use scarp::stored::{RestoreError, SectionReader, SectionWriter};
use scarp::{LearnerKind, LearnerSettings, Model, Snapshot, SnapshotPredictor};
use scarpd_core::record::Record;
use scarpd_lab::dataset::generate::{Generator, GeneratorSettings, Stream};

/// The examples were learnt from this many of the stream's records.
const LEARNT: u64 = 1200;
const FORMATS: [u32; 2] = [1, 2];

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

fn open(bytes: &[u8], format: u32, settings: &LearnerSettings) -> Result<Model, RestoreError> {
    match format {
        1 => Model::from_format_1(bytes, settings, stream().schema()),
        _ => Model::restore(&mut SectionReader::new(&mut &bytes[..])?, settings, stream().schema()),
    }
}

fn stored(settings: &LearnerSettings, format: u32) -> Result<Model, RestoreError> {
    let bytes = example(format!("{}.{format}.zst", settings.kind));
    open(&zstd::decode_all(&bytes[..]).unwrap(), format, settings)
}

fn examples() -> impl Iterator<Item = (String, Model, Snapshot)> {
    LearnerKind::ALL.into_iter().flat_map(|kind| {
        FORMATS.map(|format| {
            let snapshot = Snapshot::from_json(&example(format!("{kind}.{format}.json"))).unwrap();
            (format!("{kind}.{format}"), stored(&settings(kind), format).unwrap(), snapshot)
        })
    })
}

/// The records that follow those of the examples.
fn later_records(count: usize) -> Vec<Record> {
    let (mut stream, mut record) = (stream(), Record::default());
    let all = std::iter::repeat_with(|| {
        stream.next(&mut record);
        record.clone()
    });
    all.skip(LEARNT as usize).take(count).collect()
}

#[test]
fn each_stored_model_has_the_rules_of_its_snapshot() {
    for (name, model, published) in examples() {
        assert_eq!((model.version(), published.model.version), (LEARNT, LEARNT));
        let mut restored = model.working_snapshot();
        // A field of these snapshots has only these members.
        for field in &mut restored.fields {
            let SnapshotField { never_missing, needs_settings, kind, .. } = *field;
            *field = SnapshotField {
                never_missing,
                needs_settings,
                ..SnapshotField::new(&field.name, kind)
            };
        }
        assert_eq!(
            (&restored.fields, &restored.predictor),
            (&published.fields, &published.predictor)
        );
        assert_eq!(restored.rules.len(), published.rules.len(), "{name}");
        for (is, was) in restored.rules.iter().zip(&published.rules) {
            assert_eq!(
                (is.id, &is.label, is.confidence, is.support, &is.when),
                (was.id, &was.label, was.confidence, was.support, &was.when),
                "{name}"
            );
            // A prototype is the mean of the remembered records, which keep seven digits.
            for (field, mean) in &was.prototype {
                assert!((is.prototype[field] - mean).abs() <= mean.abs() * 1e-6, "{name}: {field}");
            }
        }
    }
}

#[test]
fn each_stored_model_answers_as_its_snapshot_does() {
    let work = &mut Workspace::default();
    for (name, mut model, snapshot) in examples() {
        let [whole, rules] = [SnapshotPredictor::new, SnapshotPredictor::of_rules]
            .map(|new| new(&snapshot, stream().schema()).unwrap());
        model.conclude();
        for Record { values, .. } in later_records(500) {
            let prediction = model.predict_as_published(&values, work);
            let label = &model.labels()[prediction.rules_label.unwrap() as usize];
            assert_eq!(rules.predict(&values).label, Some(label.as_str()), "{name}");
            if snapshot.experts.is_some() {
                assert!(
                    (whole.predict(&values).confidence.unwrap() - prediction.confidence).abs()
                        < 1e-5
                );
            }
        }
    }
}

#[test]
fn stored_experts_still_give_the_probabilities_that_their_release_gave() {
    for format in FORMATS {
        let (mut model, work) =
            (stored(&settings(LearnerKind::Scarp), format).unwrap(), &mut Workspace::default());
        let released: Vec<f64> =
            serde_json::from_slice(&example(format!("scarp.{format}.probabilities.json"))).unwrap();
        model.skip();
        let gaps =
            later_records(released.len()).into_iter().zip(&released).map(|(record, released)| {
                let prediction = model.predict(&record.values, work);
                [prediction.probability(0), prediction.rules_probability(0)]
                    .map(|it| (it - released).abs())
            });
        let [whole, rules] =
            gaps.fold([0.0; 2], |sums, gaps| [sums[0] + gaps[0], sums[1] + gaps[1]]);
        let is_close = whole < 0.001 * released.len() as f64 && whole < rules / 10.0;
        assert!(is_close, "format {format}: {whole} and {rules}");
    }
}

#[test]
fn each_stored_model_learns_on_and_is_stored_again_in_todays_format() {
    for kind in LearnerKind::ALL {
        for format in FORMATS {
            let (mut model, work) =
                (stored(&settings(kind), format).unwrap(), &mut Workspace::default());
            let saved = |model: &Model| SectionWriter::collect(|out| model.save(out));
            let mut again =
                open(&saved(&model), FORMATS[FORMATS.len() - 1], &settings(kind)).unwrap();
            for record in later_records(2000) {
                for model in [&mut model, &mut again] {
                    model.predict(&record.values, work);
                    model.learn_predicted(&record.values, record.label.as_deref().unwrap(), work);
                }
            }
            assert!(
                saved(&model) == saved(&again) && model.version() == LEARNT + 2000,
                "{kind}.{format}"
            );
        }
    }
}

#[test]
fn a_parameter_that_the_user_changed_is_noticed_in_every_format() {
    for format in FORMATS {
        let unset = LearnerSettings { max_rules: None, ..settings(LearnerKind::Scarp) };
        let said = stored(&unset, format).err().unwrap().to_string();
        assert!(said.ends_with("learner.max_rules was 12, and is now 500"), "{said}");
    }
}
