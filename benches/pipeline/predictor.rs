//! A snapshot's predictor beside LightGBM's `predict`, on one thread and without Kafka.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::hint::black_box;
use std::process::Command;

use anyhow::{Context, Result};
use scarp::online::Workspace;
use scarp::snapshot::ModelId;
use scarp::{LearnerSettings, Model, Record, SnapshotPredictor, Values};
use serde::Deserialize;
use serde_json::Value;

use crate::Options;
use crate::process::{own_cpu_seconds, time};
use crate::report::{self, Spread, Targets};
use crate::workload::Workload;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/rival/lightgbm_predict.py");
/// The most records that are used. The first two thirds are learnt, and the rest are scored.
const RECORDS: usize = 75_000;
/// Each timing repeats its records for at least this many CPU seconds.
const SECONDS: f64 = 1.0;

/// The costs are CPU microseconds a record.
#[derive(Deserialize)]
struct Timing {
    auc: f64,
    score: f64,
    explained: f64,
    #[serde(default)]
    trees: usize,
}

pub fn measure(options: &Options, targets: &mut Targets) -> Result<()> {
    compare(options, targets, "The predictor", &Workload::applicants())?;
    let file = options.file()?;
    file.map_or(Ok(()), |file| compare(options, targets, "The predictor on the file", &file))
}

fn compare(options: &Options, targets: &mut Targets, title: &str, table: &Workload) -> Result<()> {
    eprintln!("{title}");
    let records = table.first(table.distinct().unwrap_or(RECORDS).min(RECORDS));
    let (learnt, scored) = records.split_at(records.len() * 2 / 3);
    let mut model = Model::new(&LearnerSettings::default(), &table.schema);
    let work = &mut Workspace::default();
    for record in learnt {
        model.learn(&record.values, record.label.as_deref().unwrap_or_default(), work);
    }
    let snapshot = model.snapshot(ModelId::default(), Value::Null, Value::Null);
    let predictor = SnapshotPredictor::new(&snapshot, &table.schema)?;
    let positive = predictor.positive().context("this part needs a table with two labels")?;
    let is_positive = |record: &Record| record.label.as_deref() == Some(positive);
    let scores =
        scored.iter().map(|it| (predictor.score(&it.values).unwrap_or(0.0), is_positive(it)));
    let auc = scarp::metrics::auc(scores).context("the last third has only one label")?;

    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, matrix(&records, is_positive))?;
    let mut python = Command::new(&options.python);
    python.arg(SCRIPT).arg(file.path());
    python.args([table.schema.numbers().len(), learnt.len()].map(|count| count.to_string()));
    python.args([auc, SECONDS].map(|number| number.to_string()));
    let (mut ours, mut theirs) = (Vec::new(), Vec::<Timing>::new());
    for _ in 0..options.rounds {
        let score = cost(scored, |values| _ = black_box(predictor.score(values)))?;
        let explained = cost(scored, |values| _ = black_box(predictor.predict(values)))?;
        ours.push(Timing { auc, score, explained, trees: 0 });
        theirs.push(serde_json::from_str(&time(&mut python)?.1)?);
    }

    let columns = ["", "AUC", "CPU µs a score", "CPU µs with reasons or contributions"];
    report::heading(&format!("{title}, after {} records", learnt.len()), &columns);
    let rival = format!("LightGBM with {} trees", theirs[0].trees);
    let [ours, theirs] = [("scarpd", ours), (&rival, theirs)].map(|(name, rounds)| {
        let score = Spread::of(&rounds, |timing| timing.score);
        let explained = Spread::of(&rounds, |timing| timing.explained);
        report::row(name, &[format!("{:.4}", rounds[0].auc), score.show(2), explained.show(2)]);
        (score.median(), explained.median())
    });
    targets.at_least(format!("{title}: times as fast as LightGBM"), theirs.0 / ours.0, 1.0);
    let measure = format!("{title}, with reasons: times as fast as pred_contrib");
    targets.at_least(measure, theirs.1 / ours.1, 10.0);
    Ok(())
}

fn cost(records: &[Record], answer: impl Fn(&Values)) -> Result<f64> {
    let (began, mut answered) = (own_cpu_seconds()?, 0);
    loop {
        records.iter().for_each(|record| answer(&record.values));
        answered += records.len();
        let seconds = own_cpu_seconds()? - began;
        if seconds >= SECONDS {
            return Ok(seconds / answered as f64 * 1e6);
        }
    }
}

/// The records as CSV for LightGBM: the numbers, a code for each category, and the label as 0 or 1.
fn matrix(records: &[Record], is_positive: impl Fn(&Record) -> bool) -> String {
    let mut codes = vec![BTreeMap::new(); records[0].values.categories.len()];
    let mut csv = String::new();
    for record in records {
        let coded = record.values.categories.iter().zip(&mut codes).map(|(value, codes)| {
            let next = codes.len() as f64;
            value.as_ref().map_or(f64::NAN, |value| *codes.entry(value).or_insert(next))
        });
        for number in record.values.numbers.iter().copied().chain(coded) {
            _ = write!(csv, "{number},");
        }
        _ = writeln!(csv, "{}", u8::from(is_positive(record)));
    }
    csv
}
