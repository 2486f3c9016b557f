//! Enforces a deadline on a blocking librdkafka call.
//!
//! librdkafka's `send_offsets_to_transaction` ignores its timeout while the group's coordinator is
//! down, and can wait for ever. Such a call cannot be interrupted. So transactional calls run on a
//! thread of their own, which is abandoned, with its producer, if it does not answer in time.

use std::sync::mpsc::{Receiver, Sender, channel, sync_channel};
use std::time::{Duration, Instant};

use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use scarpd_core::runtime::Fault;

type Call = Box<dyn FnOnce() + Send>;

/// Runs calls one after another. The thread ends once this is dropped and its last call returns.
pub struct CallThread {
    calls: Sender<Call>,
    deadline: Duration,
}

impl CallThread {
    /// `deadline` must be longer than the timeout that each call is given.
    pub fn start(deadline: Duration) -> Result<Self, Fault> {
        let (calls, queue) = channel::<Call>();
        let thread = std::thread::Builder::new().name("transactions".into());
        thread
            .spawn(move || queue.into_iter().for_each(|call| call()))
            .map_err(|error| Fault::Retriable(format!("cannot start a thread: {error}")))?;
        Ok(Self { calls, deadline })
    }

    /// Begins the call, and returns without waiting for it.
    pub fn begin(&self, call: impl FnOnce() -> KafkaResult<()> + Send + 'static) -> Pending {
        let (report, answer) = sync_channel(1);
        _ = self.calls.send(Box::new(move || _ = report.send(call())));
        Pending { answer, until: Instant::now() + self.deadline }
    }

    /// Runs the call, and [waits](Pending::wait) for it.
    pub fn run(&self, call: impl FnOnce() -> KafkaResult<()> + Send + 'static) -> KafkaResult<()> {
        self.begin(call).wait()
    }
}

/// A call that has begun.
pub struct Pending {
    answer: Receiver<KafkaResult<()>>,
    until: Instant,
}

impl Pending {
    /// Past the deadline the result is an error that is not retried, so the session ends. The next
    /// session fences the producer, so a call that goes on later can have no effect.
    pub fn wait(self) -> KafkaResult<()> {
        let left = self.until.saturating_duration_since(Instant::now());
        self.answer.recv_timeout(left).unwrap_or(Err(KafkaError::Global(Code::RequestTimedOut)))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rdkafka::consumer::{BaseConsumer, Consumer};
    use rdkafka::mocking::{MockCluster, MockCoordinator};
    use rdkafka::producer::{BaseProducer, Producer};
    use rdkafka::{Offset, TopicPartitionList};

    use super::*;
    use crate::client::blank_config;

    /// The fault is in the client, so a mock cluster is enough to bring it about.
    #[test]
    fn offsets_for_a_dead_coordinator_end_at_the_deadline_though_librdkafka_waits_on() {
        let mut config = blank_config();
        let cluster = MockCluster::new(2).unwrap();
        cluster.coordinator(MockCoordinator::Transaction("id".into()), 1).unwrap();
        cluster.coordinator(MockCoordinator::Group("group".into()), 2).unwrap();
        config.set("bootstrap.servers", cluster.bootstrap_servers());
        let consumer: BaseConsumer = config.clone().set("group.id", "group").create().unwrap();
        let member = consumer.group_metadata().unwrap();
        drop(consumer);
        let producer: Arc<BaseProducer> =
            Arc::new(config.set("transactional.id", "id").create().unwrap());
        producer.init_transactions(Duration::from_secs(60)).unwrap();
        producer.begin_transaction().unwrap();
        cluster.create_topic("raw", 1, 1).unwrap();
        let mut offsets = TopicPartitionList::new();
        offsets.add_partition_offset("raw", 0, Offset::Offset(1)).unwrap();
        producer.send_offsets_to_transaction(&offsets, &member, Duration::from_secs(60)).unwrap();

        cluster.broker_down(2).unwrap();
        std::thread::sleep(Duration::from_millis(500));
        let calls = CallThread::start(Duration::from_secs(4)).unwrap();
        let sent = calls.run(move || {
            producer.send_offsets_to_transaction(&offsets, &member, Duration::from_secs(2))
        });
        assert_eq!(sent.unwrap_err().rdkafka_error_code(), Some(Code::RequestTimedOut));
    }
}
