//! The daemon on the same Agrawal records as JSON, as Avro and as Protobuf.

use anyhow::{Result, ensure};

use crate::Options;
use crate::contender::Contender;
use crate::encoding::Encoding;
use crate::report::{self, Spread, Targets};
use crate::trial::{Drain, Trial};
use crate::workload::Workload;

const WARM_UP: u64 = 10_000;

pub fn measure(options: &Options, targets: &mut Targets) -> Result<()> {
    let mut formats = [
        ("JSON", Workload::agrawal()),
        ("Avro", Workload::agrawal().encoded(Encoding::Avro)?),
        ("Protobuf", Workload::agrawal().encoded(Encoding::Protobuf)?),
    ]
    .map(|(name, workload)| (name, workload, Vec::<Drain>::new()));
    for round in 1..=options.rounds {
        for (name, workload, rounds) in &mut formats {
            eprintln!("round {round}: {name}");
            let drain = |trial: &mut Trial| trial.drain(options.records);
            rounds.push(Trial::run(options, Contender::Scarpd, workload, WARM_UP, drain)?);
        }
    }
    let accuracy = formats[0].2[0].answers.accuracy();
    let mut drains = formats.iter().flat_map(|(.., rounds)| rounds);
    ensure!(
        drains.all(|drain| drain.answers.accuracy() == accuracy),
        "the formats gave different models"
    );

    report::heading(
        &format!("A backlog of {} records in each format", options.records),
        &["", "CPU µs a record", "Peak MiB"],
    );
    let [json, avro, protobuf] = formats.map(|(name, _, rounds)| {
        let cost = Spread::of(&rounds, |drain| drain.cpu_seconds / drain.records * 1e6);
        report::row(
            name,
            &[cost.show(2), Spread::of(&rounds, |drain| drain.peak_mebibytes).show(0)],
        );
        cost.median()
    });
    targets.at_most("CPU a record in Avro, over JSON's", avro / json, 1.2);
    targets.at_most("CPU a record in Protobuf, over JSON's", protobuf / json, 1.2);
    Ok(())
}
