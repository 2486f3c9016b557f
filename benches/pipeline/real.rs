//! What users run: `synthesize`, a table that keeps the experts at work, and a decision for each
//! record.

use anyhow::{Context, Result};

use crate::Options;
use crate::contender::Contender;
use crate::race::Race;
use crate::report::Targets;
use crate::workload::Workload;

const MAX_MEBIBYTES: f64 = 96.0;

pub fn on_applicants(options: &Options, targets: &mut Targets) -> Result<()> {
    let (warm_up, backlog) = (options.records / 20, options.records / 5);
    let race = Race { title: "The real case", workload: &Workload::applicants(), warm_up, backlog };
    let peers = [Contender::Copy, Contender::Tree, Contender::Forest];
    let (ours, [_, _, forest]) = race.run(options, targets, peers, |_, _| Ok(()))?;
    targets.at_least("The real case: times as fast as the forest", forest.cost / ours.cost, 10.0);
    let gain = ours.accuracy - forest.accuracy;
    targets.at_least("The real case: points of accuracy above the forest", gain, 0.01);
    targets.at_most("The real case: peak MiB", ours.mebibytes, MAX_MEBIBYTES);
    Ok(())
}

pub fn on_file(options: &Options, targets: &mut Targets) -> Result<()> {
    let workload = &options.file()?.context("this part needs DATA, LABEL and SENSITIVE")?;
    let (warm_up, backlog) = (options.records / 20, options.records / 2);
    let race = Race { title: "The file", workload, warm_up, backlog };
    let (ours, []) = race.run(options, targets, [], |_, _| Ok(()))?;
    targets.at_most("The file: peak MiB", ours.mebibytes, MAX_MEBIBYTES);
    Ok(())
}
