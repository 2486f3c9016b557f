//! How the daemon's cost grows with the records, the fields and the labels.

use anyhow::Result;

use crate::Options;
use crate::contender::Contender;
use crate::report::{self, Spread, Targets};
use crate::trial::Trial;
use crate::workload::Workload;

/// "The same", given the noise between rounds.
const SAME: f64 = 1.2;

pub fn measure(options: &Options, targets: &mut Targets) -> Result<()> {
    let (some, few) = (options.records / 5, options.records / 20);
    let cases = [
        ("Agrawal", Workload::agrawal(), some),
        ("Agrawal, ten times the records", Workload::agrawal(), some * 10),
        ("25 fields, 10 labels", Workload::tiles(25, 10, 1, 0.0), few),
        ("250 fields, 10 labels", Workload::tiles(250, 10, 1, 0.0), few),
        ("25 fields, 100 labels", Workload::tiles(25, 100, 1, 0.0), few),
    ];
    let mut rounds = cases.each_ref().map(|_| Vec::new());
    for round in 1..=options.rounds {
        for ((name, workload, records), rounds) in cases.iter().zip(&mut rounds) {
            eprintln!("round {round}: {name}");
            rounds.push(Trial::run(options, Contender::Scarpd, workload, few / 5, |trial| {
                Ok((trial.drain(*records)?, trial.rules()?))
            })?);
        }
    }

    let columns = ["", "Records", "CPU µs a record", "Peak MiB", "Rules", "Accuracy %"];
    report::heading("The daemon on larger streams", &columns);
    let [short, long, plain, wide, varied] = std::array::from_fn(|case| {
        let ((name, _, records), rounds) = (&cases[case], &rounds[case]);
        let cost = Spread::of(rounds, |(drain, _)| drain.cpu_seconds / drain.records * 1e6);
        let memory = Spread::of(rounds, |(drain, _)| drain.peak_mebibytes);
        let (drain, rules) = &rounds[0];
        let accuracy = format!("{:.1}", drain.answers.accuracy());
        let cells =
            [records.to_string(), cost.show(1), memory.show(0), rules.to_string(), accuracy];
        report::row(name, &cells);
        (cost.median(), memory.median())
    });
    targets.at_most("Cost of a record, with ten times the records", long.0 / short.0, SAME);
    targets.at_most("Peak memory, with ten times the records", long.1 / short.1, SAME);
    targets.at_most("Cost of a record, 250 fields over 25", wide.0 / plain.0, 10.0);
    targets.at_most("Cost of a record, 100 labels over 10", varied.0 / plain.0, 10.0);
    Ok(())
}
