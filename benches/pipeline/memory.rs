//! The daemon's peak memory on very wide streams, through a checkpoint and a restore, and under
//! `synthesize`.

use anyhow::Result;

use crate::Options;
use crate::contender::Contender;
use crate::report::{self, Targets};
use crate::trial::Trial;
use crate::workload::Workload;

const MAX_MEBIBYTES: f64 = 384.0;

pub fn measure(options: &Options, targets: &mut Targets) -> Result<()> {
    let columns =
        ["", "Records", "Peak MiB, learning", "Peak MiB, restored", "Rules", "Accuracy %"];
    report::heading("Wide streams under the default memory budget", &columns);
    let mut highest: f64 = 0.0;
    for (fields, labels, records) in
        [(250, 100, options.records / 5), (1000, 1000, options.records / 20)]
    {
        let name = format!("{fields} fields, {labels} labels");
        eprintln!("{name}");
        let workload = Workload::tiles(fields, labels, 1, 0.05);
        let (learnt, peaks, rules) =
            Trial::run(options, Contender::Scarpd, &workload, 10, |trial| {
                let learnt = trial.drain(records)?;
                let learning = trial.restart(options)?;
                trial.drain(1000)?;
                let rules = trial.rules()?;
                Ok((learnt, [learning, trial.restart(options)?], rules))
            })?;
        let figures =
            [records as f64, peaks[0], peaks[1], rules].map(|figure| format!("{figure:.0}"));
        report::row(
            &name,
            &[&figures[..], &[format!("{:.1}", learnt.answers.accuracy())]].concat(),
        );
        highest = peaks.into_iter().fold(highest, f64::max);
    }
    targets.at_most("Peak MiB on the wide streams", highest, MAX_MEBIBYTES);
    under_synthesize(options, targets)
}

fn under_synthesize(options: &Options, targets: &mut Targets) -> Result<()> {
    eprintln!("synthesize on a wide stream");
    let workload = Workload::tiles(230, 10, 30, 0.0).synthesized();
    let records = options.records / 40;
    let drains = Trial::run(options, Contender::Scarpd, &workload, 10, |trial| {
        Ok([trial.drain(records)?, trial.drain(3 * records)?])
    })?;
    let columns = ["Records so far", "Records a CPU-second", "Peak MiB"];
    report::heading("synthesize at 30 sensitive and 200 public fields", &columns);
    for (drain, total) in drains.iter().zip([records, 4 * records]) {
        let figures = [drain.records / drain.cpu_seconds, drain.peak_mebibytes];
        report::row(&total.to_string(), &figures.map(|figure| format!("{figure:.0}")));
    }
    let [early, late] = drains.map(|drain| drain.peak_mebibytes);
    targets.at_most("Peak MiB under synthesize on the wide stream", late, MAX_MEBIBYTES);
    targets.at_most("That peak, with four times the records", late / early, 1.2);
    Ok(())
}
