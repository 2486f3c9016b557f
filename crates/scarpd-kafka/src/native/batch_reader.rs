//! A consumer that takes messages from librdkafka in batches. A poll for each message reads the
//! clock three times, takes four locks and allocates.

use std::collections::VecDeque;
use std::ffi::{CStr, c_char, c_int};
use std::marker::PhantomData;
use std::ptr;
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::bindings as rd;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use scarpd_core::runtime::Fault;

use super::{Owned, Received, check};
use crate::client::{Config, Reader};
use crate::context::Context;

const MAX_MESSAGES: usize = 64;
/// librdkafka's limit on the memory of fetched messages does not count those in a batch. So a batch
/// has about this many bytes at most, judging by the last message.
const MAX_BYTES: usize = 32 << 10;

/// A message, or an error in its place, such as a partition's end.
struct Polled(Owned<rd::rd_kafka_message_t>);

impl Polled {
    fn fields(&self) -> &rd::rd_kafka_message_t {
        // SAFETY: the message is ours until this is dropped.
        unsafe { &*self.0.0 }
    }
}

/// The fields are dropped in this order, and `consumer` must outlive the messages and the queues.
pub struct BatchReader {
    /// The message that the last poll returned.
    current: Option<Polled>,
    batch: VecDeque<Polled>,
    /// The queue of fetched messages.
    messages: Owned<rd::rd_kafka_queue_t>,
    /// The queue of the client's log lines and errors. They are kept apart from the messages, since
    /// librdkafka would print those that it met in a batch on standard error.
    events: Owned<rd::rd_kafka_queue_t>,
    consumer: Reader<Context>,
}

impl BatchReader {
    /// `config` must have a group id, and the consumer must never subscribe.
    pub fn new(config: &Config, context: Context) -> Result<Self, Fault> {
        let consumer = Reader::new(config, context, Duration::ZERO)?;
        let client = consumer.client().native_ptr();
        // SAFETY: the client outlives both handles, and always has a main queue.
        let (messages, events) = unsafe {
            let events = Owned(rd::rd_kafka_queue_get_main(client), rd::rd_kafka_queue_destroy);
            rd::rd_kafka_queue_forward(events.0, ptr::null_mut());
            (Owned(rd::rd_kafka_queue_get_consumer(client), rd::rd_kafka_queue_destroy), events)
        };
        assert!(!messages.0.is_null(), "a consumer with a group id has a queue");
        // Deliver the events that came before the queues were parted. Nothing is assigned yet.
        while consumer.poll(Duration::ZERO).is_some() {}
        Ok(Self { current: None, batch: VecDeque::new(), messages, events, consumer })
    }

    /// For all but polling. After unassigning a partition, call [`discard`](Self::discard).
    pub fn consumer(&self) -> &Reader<Context> {
        &self.consumer
    }

    /// Drops the unread messages of the chosen partitions from the batch.
    pub fn discard(&mut self, is_chosen: impl Fn(i32) -> bool) {
        self.batch.retain(|polled| !is_chosen(polled.fields().partition));
    }

    /// Whether the batch has anything unread of this partition. If so, the consumer's position is
    /// past messages that no poll has returned.
    pub fn holds(&self, partition: i32) -> bool {
        self.batch.iter().any(|polled| polled.fields().partition == partition)
    }

    /// How many messages are fetched and unread.
    pub fn queued(&self) -> usize {
        // SAFETY: the queue is alive.
        self.batch.len() + unsafe { rd::rd_kafka_queue_length(self.messages.0) }
    }

    /// Waits up to `wait` for the next message or error.
    pub fn poll(&mut self, wait: Duration) -> Option<KafkaResult<Received<'_>>> {
        if self.batch.is_empty() {
            if let Err(error) = self.serve_events() {
                return Some(Err(error));
            }
            let last = self.current.take().map(|last| last.fields().len + last.fields().key_len);
            self.take(MAX_BYTES / last.unwrap_or(MAX_BYTES).max(1), Duration::ZERO);
            // Wait for one message only, since librdkafka would wait until the batch is full.
            if self.batch.is_empty() && !wait.is_zero() {
                self.take(1, wait);
            }
        }
        let polled = self.current.insert(self.batch.pop_front()?);
        Some(match check(polled.fields().err) {
            Ok(()) => Ok(Received { message: polled.0.0, owner: PhantomData }),
            Err(Code::PartitionEOF) => Err(KafkaError::PartitionEOF(polled.fields().partition)),
            Err(code) => {
                // SAFETY: the message owns the text.
                let reason = unsafe { text(rd::rd_kafka_message_errstr(polled.0.0)) };
                self.consumer.context().error(KafkaError::Global(code), &reason);
                Err(KafkaError::MessageConsumption(code))
            }
        })
    }

    fn take(&mut self, count: usize, wait: Duration) {
        let (mut taken, count) = ([ptr::null_mut(); MAX_MESSAGES], count.clamp(1, MAX_MESSAGES));
        let (queue, millis) = (self.messages.0, wait.as_millis() as c_int);
        // SAFETY: the queue is alive, and `taken` has room for `count` messages.
        let count =
            unsafe { rd::rd_kafka_consume_batch_queue(queue, millis, taken.as_mut_ptr(), count) };
        let own = |&message| Polled(Owned(message, rd::rd_kafka_message_destroy));
        self.batch.extend(taken[..count.max(0) as usize].iter().map(own));
    }

    /// Passes the waiting log lines to the context, up to the first error.
    fn serve_events(&self) -> KafkaResult<()> {
        let context = self.consumer.context();
        loop {
            // SAFETY: the queue is alive. The event is null or ours to destroy, and owns its texts.
            unsafe {
                let event =
                    Owned(rd::rd_kafka_queue_poll(self.events.0, 0), rd::rd_kafka_event_destroy);
                let (mut facility, mut line, mut level) = (ptr::null(), ptr::null(), 0);
                if event.0.is_null() {
                    return Ok(());
                } else if rd::rd_kafka_event_log(event.0, &mut facility, &mut line, &mut level) == 0
                {
                    context.log(RDKafkaLogLevel::Debug, &text(facility), &text(line));
                } else if let Err(code) = check(rd::rd_kafka_event_error(event.0)) {
                    let reason = text(rd::rd_kafka_event_error_string(event.0));
                    context.error(KafkaError::Global(code), &reason);
                    return Err(KafkaError::MessageConsumption(code));
                }
            }
        }
    }
}

impl Drop for BatchReader {
    /// Joins the queues again. A closing client frees its unread messages by purging its main queue,
    /// and would otherwise wait for them for ever, with its threads and its memory.
    fn drop(&mut self) {
        // SAFETY: both queues are alive.
        unsafe { rd::rd_kafka_queue_forward(self.events.0, self.messages.0) }
    }
}

/// # Safety
///
/// `start` must be null, or point to a C string.
unsafe fn text(start: *const c_char) -> String {
    // SAFETY: the caller has promised it.
    let text = (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) });
    text.unwrap_or_default().to_string_lossy().trim().to_owned()
}
