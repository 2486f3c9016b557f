//! The limit: the daemon's hops with its clients' settings, and no work in between.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{Message, Offset, TopicPartitionList};
use scarpd::settings::Settings;
use scarpd_core::runtime::{Role, Topic};
use scarpd_kafka::{Cluster, FRAMING, ROUND_BYTES};

use crate::trial::{TIMEOUT, commit, flush};

const INTERVAL: Duration = Duration::from_millis(100);
/// In a transaction. The daemon's are smaller, to save memory.
const MAX_BYTES: usize = 2 << 20;

pub fn run(settings: &Settings) -> Result<()> {
    let cluster = &settings.cluster()?;
    thread::scope(|scope| {
        for role in settings.roles() {
            let (from, to) = (role.input, role.outputs[0]);
            scope.spawn(move || {
                let Err(error) = hop(cluster, role, cluster.name(from), cluster.name(to));
                eprintln!("{error:#}");
                std::process::exit(1)
            });
        }
    });
    Ok(())
}

/// The limit of the decide role: one hop, committed as soon as no more input is waiting.
pub fn run_eagerly(cluster: &Cluster) -> Result<()> {
    let Err(error) =
        hop(cluster, Role::DECIDE, cluster.name(Topic::Raw), cluster.name(Topic::Decisions));
    Err(error)
}

fn hop(cluster: &Cluster, role: Role, from: &str, to: &str) -> Result<std::convert::Infallible> {
    let group = cluster.group(role);
    let consumer: BaseConsumer =
        cluster.consumer(&group).set("auto.offset.reset", "earliest").create()?;
    let producer: ThreadedProducer<DefaultProducerContext> =
        cluster.transactional_producer(&group).create()?;
    producer.init_transactions(TIMEOUT)?;
    consumer.subscribe(&[from])?;

    // Filled first and sent afterwards, as a transaction must not span a poll.
    let (mut bytes, mut ends) = (Vec::new(), Vec::new());
    loop {
        let deadline = Instant::now() + INTERVAL;
        let mut next = 0;
        while bytes.len() < MAX_BYTES
            && let Some(left) = deadline.checked_duration_since(Instant::now())
        {
            let is_eager = role.commits_eagerly && !ends.is_empty();
            match consumer.poll(if is_eager { Duration::ZERO } else { left }) {
                None if is_eager => break,
                None | Some(Err(KafkaError::PartitionEOF(_))) => {}
                Some(message) => {
                    let message = message?;
                    bytes.extend_from_slice(message.payload().unwrap_or_default());
                    ends.push(bytes.len());
                    next = message.offset() + 1;
                }
            }
        }
        if ends.is_empty() {
            continue;
        }
        let mut offsets = TopicPartitionList::new();
        offsets.add_partition_offset(from, 0, Offset::Offset(next))?;
        let member = consumer.group_metadata().context("the consumer has no group")?;
        producer.begin_transaction()?;
        producer.send_offsets_to_transaction(&offsets, &member, TIMEOUT)?;
        let (mut start, mut round) = (0, 0);
        for end in ends.drain(..) {
            round += end - start + FRAMING;
            if round > ROUND_BYTES {
                flush(&producer);
                round = end - start + FRAMING;
            }
            let record = BaseRecord::<(), _>::to(to).partition(0).payload(&bytes[start..end]);
            producer.send(record).map_err(|(error, _)| error)?;
            start = end;
        }
        bytes.clear();
        commit(&producer)?;
    }
}
