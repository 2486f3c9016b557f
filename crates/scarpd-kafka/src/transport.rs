//! One session of a worker: a group member, its consumers and a transactional producer, dropped
//! together.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use rdkafka::TopicPartitionList;
use rdkafka::consumer::{Consumer, ConsumerGroupMetadata};
use rdkafka::error::{KafkaError, KafkaResult};
use scarpd_core::runtime::{
    Batch, Committed, Fault, Heartbeat, Lookup, Partition, Polled, Role, Timestamp, Topic,
    Transport,
};
use scarpd_core::stage::Message;

use super::client::Reader;
use super::committer::Committer;
use super::describe::Link;
use super::errors::is_serious;
use super::fetch_wait::{self, FetchWait};
use super::fetcher::Fetcher;
use super::hanging::await_outputs;
use super::label_feed::LabelFeed;
use super::member::{Change, Member};
use super::native::Received;
use super::producer::KafkaProducer;
use super::registry::SchemaGate;
use super::{Cluster, Inspector};

/// How often the consumer group, the main input and every labels partition are polled, however busy
/// the others are.
const SWEEP: Duration = Duration::from_millis(20);

pub struct KafkaTransport {
    cluster: Cluster,
    role: Role,
    heartbeat: Heartbeat,
    link: Link,
    kept_headers: Vec<String>,
    /// The wall clock is read once, and then advanced by the monotonic clock.
    epoch: (Instant, Timestamp),
    /// The clock's reading at the last call of `now`, which saves the next poll from reading it.
    clock: Cell<Option<Instant>>,
    /// The consumer group's generation at the time of the assignment. None without an assignment.
    membership: Option<Arc<ConsumerGroupMetadata>>,
    /// When the member began to wait for its last assignment.
    joining_since: Instant,
    swept: Instant,
    labels: Option<LabelFeed>,
    /// Holds a message back until its schema is fetched. It is set if there is a schema registry.
    gate: Option<Box<SchemaGate>>,
    committer: Committer,
    fetcher: Fetcher,
    /// Tunes `fetch.wait.max.ms`. None if the user has set that property.
    fetch_wait: Option<FetchWait>,
    /// This consumer subscribes to all the role's inputs, and fetches nothing.
    member: Reader<Member>,
    inspector: Inspector,
}

impl KafkaTransport {
    /// Aborts what an earlier session under this transactional id left open, then joins the group.
    pub fn connect(
        cluster: &Cluster,
        role: Role,
        transactional_id: &str,
        kept_headers: &[String],
        inspector: Inspector,
        heartbeat: Heartbeat,
    ) -> Result<Self, Fault> {
        let mut inspector = inspector.keeping_headers(kept_headers);
        let mut output_partitions = BTreeMap::new();
        for &topic in role.outputs.iter().filter(|topic| topic.has_any_partition_count()) {
            output_partitions.insert(topic, inspector.describe(topic)?.partitions);
        }
        let link = inspector.link(role.input)?;
        let (id, beat) = (transactional_id, heartbeat.clone());
        let producer = KafkaProducer::start(cluster, role, id, link, output_partitions, beat)?;
        await_outputs(cluster, role, &mut inspector)?;
        let committer = Committer::start(producer, heartbeat.clone(), cluster.step_patience() * 3)?;

        // Both assignors rebalance eagerly. `range` gives one member the raw and labels partitions
        // that have the same index.
        let mut config = cluster.consumer(&cluster.group(role));
        config.set(
            "partition.assignment.strategy",
            if role.reads_labels { "range" } else { "roundrobin" },
        );
        let member = Reader::new(&config, Member::default(), Duration::from_secs(1))?;
        let context = member.context().context.clone();
        let inputs = cluster.inputs(role);
        let names: Vec<_> = inputs.iter().map(|&topic| cluster.name(topic)).collect();
        member.subscribe(&names).map_err(|error| context.fault("join the group", &error))?;
        let fetcher = Fetcher::new(cluster, role, link, context.clone())?;
        let labels =
            inputs.contains(&Topic::Labels).then(|| LabelFeed::new(cluster, role, context));
        Ok(Self {
            cluster: cluster.clone(),
            role,
            heartbeat,
            link,
            kept_headers: kept_headers.to_vec(),
            epoch: (Instant::now(), SystemTime::now().into()),
            clock: Cell::new(None),
            membership: None,
            joining_since: Instant::now(),
            swept: Instant::now(),
            labels: labels.transpose()?,
            gate: cluster.registry.clone().map(SchemaGate::new).map(Box::new),
            committer,
            fetcher,
            fetch_wait: (!cluster.is_set("fetch.wait.max.ms")).then(FetchWait::default),
            member,
            inspector,
        })
    }

    fn read_fault(&self, error: &KafkaError) -> Fault {
        let names: Vec<_> =
            self.cluster.inputs(self.role).iter().map(|&t| self.cluster.name(t)).collect();
        let doing = format!("read {} as {}", names.join(" and "), self.cluster.group(self.role));
        self.member.context().context.fault(&doing, error)
    }

    fn fetch(&mut self, wait: Duration, visit: &mut dyn FnMut(&Message)) -> Result<Polled, Fault> {
        if self.membership.is_none() {
            self.enforce_join_deadline()?;
        }
        self.try_poll(wait, visit).map_err(|error| self.read_fault(&error))
    }

    /// Fails if joining the group takes too long. librdkafka has no timeout on some steps of a
    /// join, and can hang in one when a broker is lost.
    fn enforce_join_deadline(&self) -> Result<(), Fault> {
        let patience = self.cluster.read_patience();
        if self.joining_since.elapsed() < patience {
            return Ok(());
        }
        let why = self.member.context().context.explanation();
        Err(Fault::Retriable(format!(
            "the group {} has not finished its rebalance in {} s: {}",
            self.cluster.group(self.role),
            patience.as_secs(),
            why.as_deref().unwrap_or("it may be waiting for another member")
        )))
    }

    fn try_poll(&mut self, wait: Duration, visit: &mut dyn FnMut(&Message)) -> KafkaResult<Polled> {
        if self.membership.is_none() {
            self.heartbeat.beat();
            return Ok(self.poll_group(wait)?.unwrap_or(Polled::Nothing));
        }
        let (topic, mut wait) = (self.role.input, wait);
        if self.clock.take().unwrap_or_else(Instant::now) >= self.swept + SWEEP {
            self.swept = Instant::now();
            self.heartbeat.beat();
            self.committer.enforce_deadline();
            if let Some(rebalance) = self.poll_group(Duration::ZERO)? {
                return Ok(rebalance);
            }
            if let Some(feed) = &mut self.labels {
                feed.sweep();
                wait = Duration::ZERO;
            }
        } else if let Some(feed) = &mut self.labels {
            if feed.poll(visit)? {
                return Ok(Polled::Message);
            }
            wait = wait.min(SWEEP);
        }
        let read = |message: Received| {
            message.visit(topic, &self.kept_headers, |message| {
                visit(message);
                (message.partition.index, message.time, Polled::Message)
            })
        };
        let (index, time, polled) = match self.fetcher.poll(wait, read) {
            Some(Ok(read)) => read,
            Some(Err(KafkaError::PartitionEOF(index))) => {
                (index, None, Polled::End(topic.partition(index)))
            }
            Some(Err(error)) if is_serious(&error) => return Err(error),
            Some(Err(_)) | None => return Ok(Polled::Nothing),
        };
        if let Some(feed) = &mut self.labels {
            feed.advance(index, time);
        }
        Ok(polled)
    }

    /// Polls the consumer that is the group's member, and returns the rebalance if there is one.
    fn poll_group(&mut self, wait: Duration) -> KafkaResult<Option<Polled>> {
        if let Some(Err(error)) = self.member.poll(wait)
            && is_serious(&error)
        {
            return Err(error);
        }
        Ok(match self.member.context().take_change() {
            None => None,
            Some(Change::Revoked) => {
                // Let the running transaction finish first: once the group moves to its next
                // generation, the broker would refuse its offsets.
                self.committer.wait();
                (self.membership, self.joining_since) = (None, Instant::now());
                self.read_from(&[])?;
                self.member.unassign()?;
                Some(Polled::Revoked)
            }
            Some(Change::Assigned(assigned)) => {
                self.membership = self.member.group_metadata().map(Arc::new);
                let inputs = self.cluster.inputs(self.role);
                let known = assigned.into_iter().filter_map(|(name, index)| {
                    let topic = inputs.iter().find(|&&topic| self.cluster.name(topic) == name)?;
                    Some(topic.partition(index))
                });
                Some(Polled::Assigned(known.collect()))
            }
        })
    }

    fn tune_consumers(&mut self) -> Result<(), Fault> {
        let backlog = self.fetcher.backlog() + self.labels.as_ref().map_or(0, LabelFeed::backlog);
        let (partitions, now) = (self.fetcher.partition_count(), self.epoch.0.elapsed());
        let chosen = self.fetch_wait.as_mut().map(|it| it.choose(partitions, backlog, now));
        let wait = chosen.unwrap_or(fetch_wait::SHORT);
        self.fetcher.tune(wait)?;
        self.labels.as_mut().map_or(Ok(()), |feed| feed.tune(&self.cluster, self.role, wait))
    }

    fn read_from(&mut self, offsets: &[(Partition, i64)]) -> KafkaResult<()> {
        self.fetcher.start(offsets)?;
        self.labels.as_mut().map_or(Ok(()), |feed| feed.start(&self.cluster, offsets))
    }
}

impl Transport for KafkaTransport {
    fn lookup(&mut self) -> &mut dyn Lookup {
        &mut self.inspector
    }

    fn now(&self) -> Timestamp {
        let now = Instant::now();
        self.clock.set(Some(now));
        self.epoch.1 + now.duration_since(self.epoch.0)
    }

    fn poll(&mut self, wait: Duration, visit: &mut dyn FnMut(&Message)) -> Result<Polled, Fault> {
        if self.gate.as_ref().is_some_and(|gate| gate.is_holding()) {
            // The member must go on polling, or it would hold up its group's rebalances.
            let change =
                self.poll_group(Duration::ZERO).map_err(|error| self.read_fault(&error))?;
            if let Some(rebalance) = change {
                self.gate = self.cluster.registry.clone().map(SchemaGate::new).map(Box::new);
                return Ok(rebalance);
            }
        }
        let Some(mut gate) = self.gate.take() else { return self.fetch(wait, visit) };
        let polled = gate.poll(wait, visit, |visit| self.fetch(wait, visit));
        self.gate = Some(gate);
        polled
    }

    fn start(&mut self, offsets: &[(Partition, i64)]) -> Result<(), Fault> {
        // The member fetches nothing itself. An empty assignment tells librdkafka that the rebalance is over.
        let accepted = self.member.assign(&TopicPartitionList::new());
        accepted.and_then(|()| self.read_from(offsets)).map_err(|error| self.read_fault(&error))
    }

    fn pause(&mut self, partition: Partition) -> Result<(), Fault> {
        self.fetcher.pause(partition).map_err(|error| self.read_fault(&error))
    }

    fn resume(&mut self, partition: Partition, offset: i64) -> Result<(), Fault> {
        self.fetcher.resume(partition, offset).map_err(|error| self.read_fault(&error))
    }

    fn positions(&mut self) -> Result<Vec<(Partition, i64)>, Fault> {
        if self.gate.as_ref().is_some_and(|gate| gate.is_holding()) {
            self.heartbeat.beat();
            return Ok(Vec::new());
        }
        let labels = self.labels.as_ref().map_or(Ok(Vec::new()), LabelFeed::positions);
        let all = self.fetcher.positions().and_then(|main| Ok([main, labels?].concat()));
        let all = all.map_err(|error| self.read_fault(&error))?;
        self.tune_consumers()?;
        Ok(all)
    }

    fn last_known_end(&self, Partition { topic, index }: Partition) -> Option<i64> {
        match &self.labels {
            Some(feed) if topic == Topic::Labels => feed.last_known_end(index),
            _ => self.fetcher.last_known_end(index),
        }
    }

    fn max_batch_bytes(&self) -> usize {
        match self.link {
            // This much output fills three Produce requests to one partition.
            Link::Fast => 1_350_000,
            Link::Slow => 9 << 20,
        }
    }

    fn submit(&mut self, batch: Batch) {
        self.committer.submit(batch, self.membership.clone());
    }

    fn outcome(&mut self, wait: bool) -> Result<Option<Committed>, Fault> {
        self.committer.outcome(wait)
    }
}

impl Drop for KafkaTransport {
    fn drop(&mut self) {
        self.member.context().leave();
        _ = self.member.unassign();
    }
}
