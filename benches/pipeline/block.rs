//! The cheapest case, which shows the cost of the plumbing: Agrawal records under `block`.

use anyhow::Result;

use crate::Options;
use crate::contender::Contender;
use crate::race::Race;
use crate::report::{self, Spread, Targets};
use crate::workload::Workload;

const RATE: u32 = 10_000;
const SECONDS_AT_RATE: u32 = 3;

pub fn measure(options: &Options, targets: &mut Targets) -> Result<()> {
    // Only the JVM needs a long warm-up, but all must see the same records.
    let (warm_up, backlog) = (options.records, options.records);
    let race =
        Race { title: "Agrawal with block", workload: &Workload::agrawal(), warm_up, backlog };
    let mut latencies = Vec::new();
    let peers = [Contender::Copy, Contender::Tree];
    let (ours, [copy, tree]) = race.run(options, targets, peers, |contender, trial| {
        if contender != Contender::Older {
            let sorted = trial.latencies(RATE, SECONDS_AT_RATE, &["predictions"])?.remove(0);
            latencies.push((contender, sorted));
        }
        Ok(())
    })?;

    let title = format!("From a raw record to its committed prediction, at {RATE} a second");
    report::heading(&title, &["", "Median ms", "99th percentile ms"]);
    let [tail, ..] = [Contender::Scarpd, Contender::Copy, Contender::Tree].map(|contender| {
        let [median, tail] = [50, 99].map(|percent| {
            let rounds = latencies.iter().filter(|(of, _)| *of == contender);
            Spread::of(rounds, |(_, sorted)| sorted[sorted.len() * percent / 100])
        });
        report::row(contender.name(), &[median.show(0), tail.show(0)]);
        tail.median()
    });
    targets.at_least(
        "Agrawal with block: share of the copy loop's speed",
        copy.cost / ours.cost,
        0.6,
    );
    targets.at_least("Agrawal with block: times as fast as the tree", tree.cost / ours.cost, 2.0);
    targets.at_most("Agrawal with block: peak MiB", ours.mebibytes, 50.0);
    targets.at_most("Agrawal with block: latency at the 99th percentile, ms", tail, 400.0);
    Ok(())
}
