//! The steps of a transaction, on librdkafka's transactional producer.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::Offset;
use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{Producer as _, PurgeConfig};
use scarpd_core::runtime::{Batch, Fault, Heartbeat, Producer, Role, Topic, TopicInfo};
use scarpd_core::stage::{Outbox, Output};

use super::deadline::CallThread;
use super::describe::Link;
use super::pace::Lane;
use super::retry::{CALL, retry};
use super::sender::Sender;
use super::{Cluster, native};

/// How long to wait for a transactional call that ignores its own timeout.
const CALL_DEADLINE: Duration = CALL.saturating_add(Duration::from_secs(2));
/// The most messages that one call hands to librdkafka.
const MESSAGES_IN_A_CALL: usize = 256;

pub struct KafkaProducer {
    cluster: Cluster,
    role: Role,
    heartbeat: Heartbeat,
    link: Link,
    /// The partition count of each output topic that is allowed any number of partitions.
    output_partitions: BTreeMap<Topic, i32>,
    /// The group's generation at the time of the assignment. The broker fences by generation and not
    /// by who owns a partition, so a newer one must never be sent.
    pub membership: Option<Arc<ConsumerGroupMetadata>>,
    /// The output of the running transaction, grouped by topic and partition.
    lanes: Vec<Lane>,
    /// Whether a batch of the running transaction may prove too large for the broker.
    relies_on_compression: bool,
    in_transaction: bool,
    sender: Sender,
    calls: CallThread,
}

impl KafkaProducer {
    /// Creates the producer, and aborts any transaction that an earlier producer with this
    /// transactional id left open.
    pub fn start(
        cluster: &Cluster,
        role: Role,
        id: &str,
        link: Link,
        output_partitions: BTreeMap<Topic, i32>,
        heartbeat: Heartbeat,
    ) -> Result<Self, Fault> {
        let sender = Sender::new(&cluster.producer_for(id, link), heartbeat.clone())?;
        let calls = CallThread::start(CALL_DEADLINE)?;
        let init = || {
            let producer = sender.producer.clone();
            calls.run(move || producer.init_transactions(CALL))
        };
        retry(&heartbeat, cluster.step_patience(), init)
            .map_err(|error| sender.start_fault(id, &error))?;
        Ok(Self {
            cluster: cluster.clone(),
            role,
            heartbeat,
            link,
            output_partitions,
            membership: None,
            lanes: Vec::new(),
            relies_on_compression: false,
            in_transaction: false,
            sender,
            calls,
        })
    }

    /// Polls the producer between transactions, so that its log lines and errors are delivered.
    pub fn idle(&self) {
        self.sender.producer.poll(Duration::ZERO);
    }

    fn step(&self, doing: &str, call: impl FnMut() -> KafkaResult<()>) -> Result<(), Fault> {
        retry(&self.heartbeat, self.cluster.step_patience(), call)
            .map_err(|error| self.sender.fault(doing, &error))
    }

    /// Adds the batch's offsets to the transaction, and runs `meanwhile` while that is under way.
    fn send_offsets<T>(
        &self,
        batch: &Batch,
        meanwhile: impl FnOnce() -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let lost = || Fault::Retriable("the consumer has lost its place in the group".into());
        let membership = self.membership.as_ref().ok_or_else(lost)?;
        let begin = || {
            let list = self.cluster.commit_list(&batch.commits)?;
            let (producer, member) = (self.sender.producer.clone(), membership.clone());
            Ok(self.calls.begin(move || producer.send_offsets_to_transaction(&list, &member, CALL)))
        };
        let (mut first, done) = (Some::<KafkaResult<_>>(begin()), meanwhile());
        // Wait even if `meanwhile` has failed, since an abort is refused while a call is running.
        let doing = format!("commit offsets as {}", self.cluster.group(self.role));
        let sent = self.step(&doing, || first.take().unwrap_or_else(begin)?.wait());
        done.and_then(|done| sent.map(|()| done))
    }

    fn describe(&self, topic: Topic) -> Result<TopicInfo, Fault> {
        let name = self.cluster.name(topic);
        self.sender.describe(name).map(|it| it.info(name)).map_err(|code| match code {
            Code::UnknownTopicOrPartition => {
                Fault::Retriable(format!("the topic {name} does not exist"))
            }
            code => self.sender.fault(&format!("describe {name}"), &KafkaError::Global(code)),
        })
    }

    /// Pauses or resumes the partition of each lane (one partition's output), and returns the lanes
    /// for which that worked.
    fn set_paused<'a>(&self, lanes: &'a mut [Lane], paused: bool) -> Vec<&'a mut Lane> {
        let partition = |lane: &Lane| Some(lane.topic.partition(lane.partition?));
        let all = lanes.iter().filter_map(partition).map(|at| (at, Offset::Invalid));
        let Ok(mut list) = self.cluster.list(all) else { return Vec::new() };
        let done = native::set_paused(self.sender.producer.client(), &mut list, paused);
        let named = lanes.iter_mut().filter(|lane| lane.partition.is_some());
        named.zip(done).filter_map(|(lane, is_done)| is_done.then_some(lane)).collect()
    }

    /// Queues the messages that still fit in this round of Produce requests. Each partition's first
    /// message goes first, so that one request adds all the partitions to the transaction.
    fn queue_round(&self, mut lanes: Vec<&mut Lane>, outbox: &Outbox) -> Result<(), Fault> {
        let mut outputs = Vec::new();
        for most in [1, MESSAGES_IN_A_CALL] {
            for lane in &mut lanes {
                loop {
                    outputs.clear();
                    outputs.extend(lane.upcoming(outbox).take(most));
                    let queued =
                        self.sender.try_send_all(self.cluster.name(lane.topic), &outputs)?;
                    outputs[..queued].iter().for_each(|output| lane.advance(output));
                    if queued < outputs.len() {
                        return Ok(());
                    } else if queued < MESSAGES_IN_A_CALL {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    fn send_rounds(&self, lanes: &mut [Lane], outbox: &Outbox) -> Result<(), Fault> {
        loop {
            self.queue_round(lanes.iter_mut().collect(), outbox)?;
            self.sender.flush()?;
            if lanes.iter_mut().map(Lane::next_round).filter(|&has_more| has_more).count() == 0 {
                return Ok(());
            }
        }
    }

    fn partition_of(&self, output: &Output) -> Option<i32> {
        let count = self.output_partitions.get(&output.topic);
        output.partition.map(|partition| count.map_or(partition, |count| partition % count))
    }
}

impl Producer for KafkaProducer {
    /// Sending the offsets takes two round trips, so the input topics are described meanwhile. On a
    /// slow link the first messages are queued too, on paused partitions, which adds those
    /// partitions to the transaction without sending any output.
    fn open(&mut self, batch: &Batch) -> Result<Vec<TopicInfo>, Fault> {
        self.step("begin a transaction", || self.sender.producer.begin_transaction())?;
        self.in_transaction = true;
        let this = &*self;
        let opened = this.send_offsets(batch, || {
            let mut lanes = Lane::split(&batch.outbox, |output| this.partition_of(output));
            let mut relies_on_compression = false;
            if this.link == Link::Slow {
                for lane in lanes.iter_mut().filter(|_| this.cluster.takes_large_batches()) {
                    relies_on_compression |= lane.enlarge(&batch.outbox);
                }
                this.queue_round(this.set_paused(&mut lanes, true), &batch.outbox)?;
            }
            let topics = batch.inputs.iter().map(|input| this.describe(input.topic));
            let topics = topics.collect::<Result<Vec<_>, _>>()?;
            Ok((topics, lanes, relies_on_compression))
        });
        let topics;
        (topics, self.lanes, self.relies_on_compression) = opened?;
        Ok(topics)
    }

    fn send(&mut self, outbox: &Outbox) -> Result<(), Fault> {
        let mut lanes = std::mem::take(&mut self.lanes);
        if self.link == Link::Slow {
            self.set_paused(&mut lanes, false);
        }
        match self.send_rounds(&mut lanes, outbox) {
            Err(_) if self.relies_on_compression && self.sender.has_sent_too_much() => {
                self.cluster.stop_large_batches();
                Err(Fault::Retriable(
                    "the broker has refused a large batch, so this process sends small ones from \
                     now on. A higher max.message.bytes on the output topics would be faster"
                        .into(),
                ))
            }
            sent => sent,
        }
    }

    fn commit(&mut self) -> Result<(), Fault> {
        self.step("commit a transaction", || {
            let producer = self.sender.producer.clone();
            self.calls.run(move || producer.commit_transaction(CALL))
        })?;
        self.in_transaction = false;
        Ok(())
    }
}

impl Drop for KafkaProducer {
    /// Tries to abort an open transaction. Failing that, the next session or the broker's timeout will.
    fn drop(&mut self) {
        if self.in_transaction {
            self.sender.producer.purge(PurgeConfig::default().queue());
            self.sender.producer.poll(Duration::from_millis(100));
            // If an earlier call still hangs, librdkafka refuses this one at once.
            _ = self.sender.producer.abort_transaction(Duration::from_secs(1));
        }
    }
}

#[cfg(test)]
mod tests;
