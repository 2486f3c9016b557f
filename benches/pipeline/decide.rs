//! The decide role: how soon a decision is committed, and how fast `POST /predict` answers.

use std::time::Duration;

use anyhow::{Context, Result};

use crate::Options;
use crate::contender::Contender;
use crate::report::{self, Spread, Targets};
use crate::requests::{self, Load};
use crate::trial::Trial;
use crate::workload::Workload;

/// Records a second, and the seconds for which they are sent.
const RATES: [(u32, u32); 2] = [(10, 10), (1000, 5)];
const WAYS: [&str; 3] = ["Eager copy loop", "Decision", "Prediction"];
/// Enough for a model with its rules and experts, and for the broker's compiler to settle.
const WARM_UP: u64 = 20_000;
const LOAD_TIME: Duration = Duration::from_secs(2);

struct Round {
    /// Sorted milliseconds, by rate and then by way.
    latencies: Vec<Vec<Vec<f64>>>,
    constant: Load,
    predict: Load,
    /// While models are pinned and unpinned.
    changing: Load,
}

fn round(options: &Options, workload: &Workload) -> Result<Round> {
    let at_each_rate = |trial: &mut Trial, outputs: &[&str]| {
        trial.latencies(1000, 2, outputs)?;
        RATES
            .iter()
            .map(|&(rate, seconds)| trial.latencies(rate, seconds, outputs))
            .collect::<Result<Vec<_>>>()
    };
    let copy = Trial::run(options, Contender::EagerCopy, workload, WARM_UP, |trial| {
        at_each_rate(trial, &["decisions"])
    })?;
    Trial::run(options, Contender::Serving, workload, WARM_UP, |trial| {
        let ours = at_each_rate(trial, &["decisions", "predictions"])?;
        let latencies =
            copy.into_iter().zip(ours).map(|(copy, ours)| [copy, ours].concat()).collect();
        let log = trial.log();
        let address =
            log.split_once("serving POST http://").and_then(|(_, url)| url.split('/').next());
        let address = address.context("it has no listener")?;
        let (mut records, wait) = (workload.records(), |time| {
            std::thread::sleep(time);
            Ok(())
        });
        let posts: Vec<_> = (0..1000).map(|_| requests::post("/predict", records.next())).collect();
        let constant = requests::load(address, &[requests::get("/healthz")], || wait(LOAD_TIME))?;
        let predict = requests::load(address, &posts, || wait(LOAD_TIME))?;
        let changing = requests::load(address, &posts, || {
            ["pin", "unpin", "rollback"].into_iter().try_for_each(|change| {
                trial.command(options, &["model", change, "--execute"])?;
                wait(Duration::from_secs(1))
            })
        })?;
        Ok(Round { latencies, constant, predict, changing })
    })
}

pub fn measure(options: &Options, targets: &mut Targets) -> Result<()> {
    let (workload, mut rounds) = (Workload::agrawal(), Vec::new());
    for number in 1..=options.rounds {
        eprintln!("round {number}: decide");
        rounds.push(round(options, &workload)?);
    }

    let columns = ["", "Records a second", "Median ms", "99th percentile ms"];
    report::heading("From a raw record until it can be read as committed", &columns);
    let measures = [
        [
            "Decision at 10 a second, over the copy loop's",
            "Decision at 10 a second, over its prediction",
        ],
        [
            "Decision at 1000 a second, over the copy loop's",
            "Decision at 1000 a second, over its prediction",
        ],
    ];
    for (place, [over_copy, over_prediction]) in measures.into_iter().enumerate() {
        let [copy, decision, prediction] = std::array::from_fn(|way| {
            let percentile = |percent| {
                Spread::of(&rounds, |round| {
                    let sorted = &round.latencies[place][way];
                    sorted[sorted.len() * percent / 100]
                })
            };
            let cells =
                [RATES[place].0.to_string(), percentile(50).show(1), percentile(99).show(1)];
            report::row(WAYS[way], &cells);
            percentile(50).median()
        });
        targets.at_most(over_copy, decision / copy, 1.25);
        targets.at_most(over_prediction, decision / prediction, 0.5);
    }

    report::heading("HTTP", &["", "Requests a second", "Failed", "Changes of model seen"]);
    let row = |name, load: fn(&Round) -> &Load| {
        let rate = Spread::of(&rounds, |round| load(round).per_second);
        let failed: u64 = rounds.iter().map(|round| load(round).failed).sum();
        let changes: u64 = rounds.iter().map(|round| load(round).pin_changes).sum();
        report::row(name, &[rate.show(0), failed.to_string(), changes.to_string()]);
        (rate.median(), failed as f64, changes as f64)
    };
    let constant = row("A constant route", |round| &round.constant);
    let predict = row("POST /predict", |round| &round.predict);
    let changing = row("POST /predict, while pins change", |round| &round.changing);
    targets.at_least("POST /predict, over a constant route", predict.0 / constant.0, 0.5);
    targets.at_least("Changes of model under load", changing.2, 1.0);
    targets.at_most("Requests that failed", predict.1 + changing.1, 0.0);
    Ok(())
}
