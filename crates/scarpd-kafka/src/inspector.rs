//! Looks at topics and at a group's offsets, from outside the group.

use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Message as _, Offset, TopicPartitionList};
use scarpd_core::runtime::{
    Bounds, Commit, Fault, Heartbeat, Lookup, Partition, Role, Shutdown, Topic, TopicInfo,
};
use scarpd_core::stage::Message;

use super::client::Reader;
use super::context::Context;
use super::describe::{Describer, Link, is_unanswered};
use super::errors::is_serious;
use super::native::Received;
use super::retry::{CALL, retry};
use super::{Cluster, native};

/// How often a long read or wait is mentioned in the log.
const NOTICE: Duration = Duration::from_secs(10);

pub struct Inspector {
    cluster: Cluster,
    group: String,
    context: Context,
    heartbeat: Heartbeat,
    shutdown: Shutdown,
    /// This client is `read_uncommitted`, so the end offsets that it gets include open transactions.
    probe: Reader<Context>,
    /// This client has the group's id, to read its offsets, but never joins the group.
    reader: Reader<Context>,
    describer: Describer,
    kept_headers: Vec<String>,
}

impl Inspector {
    pub fn new(cluster: &Cluster, role: Role) -> Result<Self, Fault> {
        let (context, group) = (Context::default(), cluster.group(role));
        let mut probe = cluster.client();
        probe.set("isolation.level", "read_uncommitted");
        Ok(Self {
            probe: Reader::new(&probe, context.clone(), Duration::ZERO)?,
            reader: Reader::new(&cluster.consumer(&group), context.clone(), Duration::ZERO)?,
            cluster: cluster.clone(),
            describer: Describer::default(),
            kept_headers: Vec::new(),
            group,
            context,
            heartbeat: Heartbeat::default(),
            shutdown: Shutdown::default(),
        })
    }

    /// Makes long waits keep `heartbeat` alive, and end early once `shutdown` is requested.
    pub fn supervised(self, heartbeat: &Heartbeat, shutdown: &Shutdown) -> Self {
        Self { heartbeat: heartbeat.clone(), shutdown: shutdown.clone(), ..self }
    }

    pub fn keeping_headers(self, names: &[String]) -> Self {
        Self { kept_headers: names.to_vec(), ..self }
    }

    /// Describes a topic, or returns None if it does not exist.
    pub fn find(&self, topic: Topic) -> Result<Option<TopicInfo>, Fault> {
        Ok(self.examine(topic)?.map(|it| it.info(self.cluster.name(topic))))
    }

    /// Whether the link to the brokers is fast or slow, by the quickest of a few requests.
    pub(super) fn link(&self, topic: Topic) -> Result<Link, Fault> {
        for _ in 0..4 {
            self.examine(topic)?;
        }
        Ok(self.describer.link())
    }

    /// Like [`find`](Self::find), with the topic's replicas.
    pub(super) fn examine(&self, topic: Topic) -> Result<Option<native::Description>, Fault> {
        self.heartbeat.beat();
        let name = self.cluster.name(topic);
        let described = self.describer.topic(self.probe.client(), name);
        // Polling delivers the clients' queued errors, which say why a broker did not answer.
        for client in [&self.probe, &self.reader] {
            while client.poll(Duration::ZERO).is_some() {}
        }
        match described {
            Ok(described) => Ok(Some(described)),
            Err(Code::UnknownTopicOrPartition) => Ok(None),
            Err(code) if is_unanswered(code) => {
                // A poll without a timeout can return at a log line, before it reaches the error.
                while self.probe.poll(Duration::from_millis(20)).is_some() {}
                let why =
                    self.context.explanation().map(|why| format!(" ({why})")).unwrap_or_default();
                Err(Fault::Retriable(format!(
                    "cannot reach a Kafka broker at {}{why}. Check that it runs, and check \
                     kafka.brokers and kafka.properties with `scarpd validate --connect`",
                    self.cluster.settings.brokers
                )))
            }
            Err(code) => {
                Err(self.fault(&format!("describe {name}"), KafkaError::MetadataFetch(code)))
            }
        }
    }

    /// How many consumers are in the role's group.
    pub fn members(&self) -> Result<usize, Fault> {
        let failed = |error| self.fault(&format!("describe the group {}", self.group), error);
        let list = self.probe.fetch_group_list(Some(&self.group), CALL).map_err(failed)?;
        Ok(list.groups().iter().map(|group| group.members().len()).sum())
    }

    /// Sets the group's offsets. The broker refuses that while the group has a member.
    pub fn overwrite(&self, commits: &[(Partition, Commit)]) -> Result<(), Fault> {
        let commit = || self.reader.commit(&self.cluster.commit_list(commits)?, CommitMode::Sync);
        retry(&self.heartbeat, self.cluster.read_patience(), commit)
            .map_err(|error| self.fault(&format!("set the offsets of {}", self.group), error))
    }

    /// The offset of each partition's first open transaction, or its end if it has none.
    pub(super) fn stable_ends(&self, partitions: &[Partition]) -> Result<Vec<i64>, Fault> {
        Ok(self.bounds_by(&self.reader, partitions)?.into_iter().map(|it| it.end).collect())
    }

    pub(super) fn is_shutting_down(&self) -> bool {
        self.shutdown.is_requested()
    }

    fn fault(&self, doing: &str, error: KafkaError) -> Fault {
        self.context.fault(doing, &error)
    }

    /// Explains the error of a read that waits for open transactions. When one hangs, librdkafka
    /// reports only a timeout.
    fn read_fault(&self, doing: &str, error: KafkaError) -> Fault {
        let is_late = error.rdkafka_error_code() == Some(Code::OperationTimedOut);
        match self.fault(doing, error) {
            Fault::Retriable(fault) if is_late && !self.shutdown.is_requested() => {
                Fault::Retriable(format!(
                    "{fault}. If the brokers are healthy, a transaction hangs there: stop every instance \
                 before you abort it, as recovery.md in the docs describes"
                ))
            }
            fault => fault,
        }
    }

    /// Each partition's start and end offsets as `client` sees them. The end depends on the
    /// client's isolation level.
    fn bounds_by(
        &self,
        client: &Reader<Context>,
        partitions: &[Partition],
    ) -> Result<Vec<Bounds>, Fault> {
        let edge = |edge| {
            retry(&self.heartbeat, self.cluster.step_patience(), || {
                self.edge(client, partitions, edge)
            })
            .map_err(|error| self.fault(&format!("find the ends of {}", partitions[0]), error))
        };
        let starts = edge(Offset::Beginning)?;
        Ok(starts.into_iter().zip(edge(Offset::End)?).map(|(start, end)| start..end).collect())
    }

    fn edge(
        &self,
        client: &Reader<Context>,
        partitions: &[Partition],
        edge: Offset,
    ) -> KafkaResult<Vec<i64>> {
        let list = self.cluster.list(partitions.iter().map(|&partition| (partition, edge)))?;
        let found = client.offsets_for_times(list, CALL)?;
        let offset = |&Partition { topic, index }| {
            let entry = found.find_partition(self.cluster.name(topic), index);
            match entry.map(|entry| entry.error().map(|()| entry.offset())).transpose()? {
                Some(Offset::Offset(offset)) => Ok(offset),
                _ => Err(KafkaError::OffsetFetch(Code::LeaderNotAvailable)),
            }
        };
        partitions.iter().map(offset).collect()
    }

    fn read_assigned(
        &self,
        partition: Partition,
        Range { start, end }: Range<i64>,
        visit: &mut dyn FnMut(&Message) -> ControlFlow<()>,
    ) -> KafkaResult<()> {
        let (mut moved, mut told, mut next) = (Instant::now(), Instant::now(), start);
        let patience = self.cluster.read_patience();
        while moved.elapsed() < patience && !self.shutdown.is_requested() {
            self.heartbeat.beat();
            if told.elapsed() >= NOTICE {
                told = Instant::now();
                tracing::info!("still reading {partition}: at offset {next} of {end}");
            }
            match self.reader.poll(Duration::from_millis(100)) {
                Some(Ok(message)) => {
                    let (offset, kept) = (message.offset(), &self.kept_headers);
                    if offset >= end
                        || Received::from(&message)
                            .visit(partition.topic, kept, &mut *visit)
                            .is_break()
                        || offset + 1 == end
                    {
                        return Ok(());
                    }
                    (moved, next) = (Instant::now(), offset + 1);
                }
                // The last offset can be a transaction marker, which is never delivered.
                Some(Err(KafkaError::PartitionEOF(_))) => {
                    let position = self.reader.position()?.elements().first().map(|at| at.offset());
                    if matches!(position, Some(Offset::Offset(position)) if position >= end) {
                        return Ok(());
                    }
                }
                // librdkafka needs a group id to assign partitions, but reading needs no right to
                // the group, so this error is harmless.
                Some(Err(KafkaError::MessageConsumption(Code::GroupAuthorizationFailed))) => {}
                Some(Err(error)) if is_serious(&error) => return Err(error),
                Some(Err(_)) | None => {}
            }
        }
        Err(KafkaError::MessageConsumption(Code::OperationTimedOut))
    }
}

impl Lookup for Inspector {
    fn describe(&mut self, topic: Topic) -> Result<TopicInfo, Fault> {
        let missing =
            || Fault::Retriable(format!("the topic {} does not exist", self.cluster.name(topic)));
        self.find(topic)?.ok_or_else(missing)
    }

    fn exists(&mut self, topic: Topic) -> Result<bool, Fault> {
        Ok(self.find(topic)?.is_some())
    }

    fn stable_bounds(&mut self, partition: Partition) -> Result<Bounds, Fault> {
        Ok(self.bounds_by(&self.reader, &[partition])?.remove(0))
    }

    fn bounds(&mut self, partitions: &[Partition]) -> Result<Vec<Bounds>, Fault> {
        if partitions.is_empty() { Ok(Vec::new()) } else { self.bounds_by(&self.probe, partitions) }
    }

    fn committed(&mut self, partitions: &[Partition]) -> Result<Vec<Option<Commit>>, Fault> {
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        let mut told = Instant::now();
        let fetch = || {
            if told.elapsed() >= NOTICE {
                told = Instant::now();
                let group = &self.group;
                tracing::info!(
                    "still waiting for the offsets of {group}, or a transaction on them"
                );
            }
            let list = self.cluster.list(partitions.iter().map(|&at| (at, Offset::Invalid)))?;
            let found = self.reader.committed_offsets(list, CALL)?;
            let commit = |&Partition { topic, index }| {
                let entry = found.find_partition(self.cluster.name(topic), index);
                let entry = entry.ok_or(KafkaError::OffsetFetch(Code::UnknownPartition))?;
                entry.error()?;
                let Offset::Offset(offset) = entry.offset() else { return Ok(None) };
                Ok(Some(Commit { offset, metadata: entry.metadata().to_owned() }))
            };
            partitions.iter().map(commit).collect()
        };
        retry(&self.heartbeat, self.cluster.read_patience(), fetch)
            .map_err(|error| self.read_fault(&format!("read the offsets of {}", self.group), error))
    }

    fn read(
        &mut self,
        partition: Partition,
        offsets: Range<i64>,
        visit: &mut dyn FnMut(&Message) -> ControlFlow<()>,
    ) -> Result<(), Fault> {
        if offsets.is_empty() {
            return Ok(());
        }
        let mut unavailable = None;
        let visit = &mut |message: &Message| match &self.cluster.registry {
            None => visit(message),
            Some(registry) => registry.with_schema(message, &mut *visit).unwrap_or_else(|why| {
                unavailable = Some(Fault::Retriable(why.0));
                ControlFlow::Break(())
            }),
        };
        let read = (self.cluster.list([(partition, Offset::Offset(offsets.start))]))
            .and_then(|list| self.reader.assign(&list))
            .and_then(|()| self.read_assigned(partition, offsets, visit));
        read.and(self.reader.unassign()).map_err(|error| {
            self.read_fault(&format!("read {}", self.cluster.name(partition.topic)), error)
        })?;
        unavailable.map_or(Ok(()), Err)
    }
}

impl Cluster {
    pub(super) fn list(
        &self,
        offsets: impl IntoIterator<Item = (Partition, Offset)>,
    ) -> KafkaResult<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        for (Partition { topic, index }, offset) in offsets {
            list.add_partition(self.name(topic), index).set_offset(offset)?;
        }
        Ok(list)
    }

    pub(super) fn commit_list(
        &self,
        commits: &[(Partition, Commit)],
    ) -> KafkaResult<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        for (partition, commit) in commits {
            let mut entry = list.add_partition(self.name(partition.topic), partition.index);
            entry.set_offset(Offset::Offset(commit.offset))?;
            entry.set_metadata(&commit.metadata);
        }
        Ok(list)
    }
}

/// How far a consumer has read the partitions of its one topic.
pub(super) fn positions(list: &TopicPartitionList, topic: Topic) -> Vec<(Partition, i64)> {
    let known = list.elements().into_iter().filter_map(|entry| match entry.offset() {
        Offset::Offset(offset) => Some((topic.partition(entry.partition()), offset)),
        _ => None,
    });
    known.collect()
}
