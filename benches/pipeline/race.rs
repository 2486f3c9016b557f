//! Several contenders on the same backlog, in turn, so that a change in the machine's load falls on
//! all of them.

use anyhow::Result;

use crate::Options;
use crate::contender::Contender;
use crate::report::{self, Spread, Targets};
use crate::trial::{Drain, Trial};
use crate::workload::Workload;

/// `synthesize` draws fresh noise in each run, so the scores of two runs differ by up to this much.
const ACCURACY_NOISE: f64 = 0.5;
const AUC_NOISE: f64 = 0.005;

/// The medians of one contender's rounds.
#[derive(Clone, Copy)]
pub struct Figures {
    /// CPU microseconds a record.
    pub cost: f64,
    pub mebibytes: f64,
    pub accuracy: f64,
    pub auc: f64,
}

pub struct Race<'a> {
    pub title: &'a str,
    pub workload: &'a Workload,
    pub warm_up: u64,
    pub backlog: u64,
}

impl Race<'_> {
    /// Prints the table, and returns the figures of scarpd and of each peer. If there is an older
    /// binary, it runs too, and scarpd is held against it. `after` follows each measured backlog.
    pub fn run<const N: usize>(
        &self,
        options: &Options,
        targets: &mut Targets,
        peers: [Contender; N],
        mut after: impl FnMut(Contender, &mut Trial) -> Result<()>,
    ) -> Result<(Figures, [Figures; N])> {
        let Self { title, workload, warm_up, backlog } = *self;
        let older = options.older.as_ref().map(|_| Contender::Older);
        let contenders = [Contender::Scarpd].into_iter().chain(peers).chain(older);
        let mut all: Vec<_> = contenders.map(|contender| (contender, Vec::new())).collect();
        for round in 1..=options.rounds {
            for (contender, drains) in &mut all {
                // The forest runs once, since it takes longer than all other rounds together.
                if *contender == Contender::Forest && round > 1 {
                    continue;
                }
                eprintln!("round {round}: {}", contender.name());
                drains.push(Trial::run(options, *contender, workload, warm_up, |trial| {
                    trial.await_model(warm_up)?;
                    let drain = trial.drain(backlog)?;
                    after(*contender, trial).map(|()| drain)
                })?);
            }
        }

        let columns = ["", "CPU µs a record", "Records a second", "Peak MiB", "Accuracy %", "AUC"];
        report::heading(
            &format!("{title}: a backlog of {backlog} records, after {warm_up}"),
            &columns,
        );
        let figures: Vec<_> =
            all.iter().map(|(contender, drains)| row(*contender, drains)).collect();
        if let Some(older) = figures.get(N + 1) {
            let (ours, name) = (figures[0], |what| format!("{title}: {what} the older scarpd"));
            targets.at_least(name("times as fast as"), older.cost / ours.cost, options.speedup);
            let gain = ours.accuracy - older.accuracy;
            targets.at_least(name("points of accuracy above"), gain, -ACCURACY_NOISE);
            targets.at_least(name("AUC above"), ours.auc - older.auc, -AUC_NOISE);
        }
        Ok((figures[0], std::array::from_fn(|peer| figures[peer + 1])))
    }
}

fn row(contender: Contender, drains: &[Drain]) -> Figures {
    let cost = Spread::of(drains, |drain| drain.cpu_seconds / drain.records * 1e6);
    let rate = Spread::of(drains, |drain| drain.records / drain.seconds);
    let memory = Spread::of(drains, |drain| drain.peak_mebibytes);
    let accuracy = Spread::of(drains, |drain| drain.answers.accuracy()).median();
    let auc = Spread::of(drains, |drain| drain.answers.auc()).median();
    let scores = match contender.is_copy() {
        true => Default::default(),
        false => [format!("{accuracy:.1}"), format!("{auc:.3}")],
    };
    report::row(
        contender.name(),
        &[&[cost.show(1), rate.show(0), memory.show(0)], &scores[..]].concat(),
    );
    Figures { cost: cost.median(), mebibytes: memory.median(), accuracy, auc }
}
