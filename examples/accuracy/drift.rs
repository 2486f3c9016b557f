//! How well decisions follow a drift of Agrawal's stream, with age and salary hidden.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Error, Result};
use scarpd_core::perturb::{PerturbSettings, Perturbation, Secret};
use scarpd_core::record::{Field, Record, Schema};
use scarpd_lab::dataset::generate::{Generator, GeneratorSettings, Stream};
use scarpd_lab::{Trial, TrialSettings};

use crate::print_head;

const DRIFT_EVERY: usize = 40_000;
const DRIFTS: usize = 3;
/// The records after a drift whose decisions are scored.
const SCORED: Range<usize> = 15_000..20_000;
const RUNS: u8 = 5;

/// Per cent right after each drift.
fn scores(mut trial: Trial, records: &[Record]) -> [f64; DRIFTS] {
    trial.keep_answers();
    trial.train(records);
    let is_right = Vec::from_iter(trial.take_answers().map(|it| it.predicted == it.actual));
    std::array::from_fn(|nth| {
        let scored = &is_right[(nth + 1) * DRIFT_EVERY..][SCORED];
        100.0 * scored.iter().filter(|&&it| it).count() as f64 / scored.len() as f64
    })
}

pub fn print() -> Result<()> {
    let drift_every = Some(DRIFT_EVERY as u64);
    let settings = GeneratorSettings { drift_every, ..GeneratorSettings::new(Stream::Agrawal) };
    let mut generator = Generator::new(&settings).map_err(Error::msg)?;
    let mut records = vec![Record::default(); DRIFTS * DRIFT_EVERY + SCORED.end];
    records.iter_mut().for_each(|record| generator.next(record));
    let hide = |(field, _): (&Field, _)| {
        let sensitive = ["age", "salary"].contains(&field.name.as_str());
        Field { sensitive, range: None, ..field.clone() }
    };
    let schema =
        Schema::new(generator.schema().fields().map(hide).collect()).map_err(Error::msg)?;
    let run = |perturbation| {
        let trial = Trial::new(&schema, &TrialSettings::default(), perturbation);
        Ok::<_, Error>(scores(trial.map_err(Error::msg)?, &records))
    };
    print_head("After a drift", &["Agrawal's function", "1 to 2", "2 to 3", "3 to 4"]);
    let print_row =
        |name, [a, b, c]: [f64; DRIFTS]| println!("| {name} | {a:.1} | {b:.1} | {c:.1} |");
    print_row("Learnt from raw values", run(None)?);
    let mut means = [0.0; DRIFTS];
    for seed in 1..=RUNS {
        let (settings, secret) =
            (PerturbSettings::default().with_defaults(true), Secret::new(&[seed]));
        let perturbation = Perturbation::with_secret(&settings, &schema, secret);
        let scores = run(Some(Arc::new(perturbation.map_err(Error::msg)?)))?;
        means.iter_mut().zip(scores).for_each(|(mean, score)| *mean += score / f64::from(RUNS));
    }
    print_row("Under `synthesize`", means);
    Ok(())
}
