//! The calls that rdkafka does not wrap. All of the project's `unsafe` is here.

mod admin;
mod batch_reader;
mod malloc;
mod received;

use std::ffi::{CString, c_int};
use std::ptr;
use std::time::Duration;

pub use admin::{Description, Refusal, Replicas, Requests, Response, known_brokers};
pub use batch_reader::BatchReader;
pub use malloc::tune_malloc;
use rdkafka::bindings as rd;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};
pub use received::Received;
use scarpd_core::stage::Output;

/// A pointer from librdkafka, with the destructor to call on it when this is dropped.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: an `Owned` is built only from a fresh object and that object's destructor.
            unsafe { (self.1)(self.0) }
        }
    }
}

fn check(error: RDKafkaRespErr) -> Result<(), Code> {
    if error == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR { Ok(()) } else { Err(error.into()) }
}

/// A partition's end offset as of the last fetch. No request is made.
pub fn cached_end(client: &Client<impl ClientContext>, topic: &str, partition: i32) -> Option<i64> {
    let topic = CString::new(topic).ok()?;
    let (client, mut low, mut high) = (client.native_ptr(), 0, 0);
    // SAFETY: every pointer outlives the call.
    let result = unsafe {
        rd::rd_kafka_get_watermark_offsets(client, topic.as_ptr(), partition, &mut low, &mut high)
    };
    check(result).ok().map(|()| high).filter(|&high| high >= 0)
}

/// Pauses or resumes a producer's sending to these partitions, and returns whether that worked for
/// each. It fails until the producer has had a message for the partition's topic.
pub fn set_paused(
    client: &Client<impl ClientContext>,
    list: &mut TopicPartitionList,
    paused: bool,
) -> Vec<bool> {
    let call = if paused { rd::rd_kafka_pause_partitions } else { rd::rd_kafka_resume_partitions };
    // SAFETY: the client and the list outlive the call.
    let is_ok = check(unsafe { call(client.native_ptr(), list.ptr()) }).is_ok();
    list.elements().iter().map(|entry| is_ok && entry.error().is_ok()).collect()
}

/// Waits up to `timeout`, and returns whether no message is outstanding. rdkafka's own flush is
/// avoided because it sleeps in steps of 100 ms.
pub fn flush(client: &Client<impl ClientContext>, timeout: Duration) -> bool {
    // SAFETY: the client outlives the call.
    check(unsafe { rd::rd_kafka_flush(client.native_ptr(), timeout.as_millis() as c_int) }).is_ok()
}

/// Queues copies of messages for one partition or, with None, for the partitions of their keys. Their
/// headers are not sent. An error has the place of the first message that was refused. If the queue
/// was full, then no later one was queued.
pub fn produce(
    client: &Client<impl ClientContext>,
    (topic, partition): (&str, Option<i32>),
    outputs: &[Output],
) -> Result<(), (usize, Code)> {
    let name = CString::new(topic).map_err(|_| (0, Code::InvalidArgument))?;
    let describe = |output: &Output| rd::rd_kafka_message_t {
        err: RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR,
        rkt: ptr::null_mut(),
        partition: 0,
        payload: output.value.as_ptr().cast_mut().cast(),
        len: output.value.len(),
        key: output.key.map_or(ptr::null_mut(), |key| key.as_ptr().cast_mut().cast()),
        key_len: output.key.map_or(0, <[u8]>::len),
        offset: 0,
        _private: ptr::null_mut(),
    };
    let mut messages: Vec<_> = outputs.iter().map(describe).collect();
    let count = c_int::try_from(messages.len()).map_err(|_| (0, Code::InvalidArgument))?;
    // SAFETY: the client outlives the topic's handle. With this flag librdkafka copies the keys and
    // the values during the call, and never writes to them.
    unsafe {
        let topic = rd::rd_kafka_topic_new(client.native_ptr(), name.as_ptr(), ptr::null_mut());
        let topic = Owned(topic, rd::rd_kafka_topic_destroy);
        if topic.0.is_null() {
            return Err((0, rd::rd_kafka_last_error().into()));
        }
        let (partition, flags) = (partition.unwrap_or(-1), rd::RD_KAFKA_MSG_F_COPY);
        rd::rd_kafka_produce_batch(topic.0, partition, flags, messages.as_mut_ptr(), count);
    }
    let mut results = messages.iter().map(|message| check(message.err)).enumerate();
    results.try_for_each(|(place, result)| result.map_err(|code| (place, code)))
}

/// A mock cluster names no controller by itself, and describing a topic waits for one.
pub fn elect_mock_controller(client: &Client<impl ClientContext>) {
    // SAFETY: the client owns its mock cluster, and outlives the calls.
    unsafe {
        let cluster = rd::rd_kafka_handle_mock_cluster(client.native_ptr());
        if !cluster.is_null() {
            rd::rd_kafka_mock_set_controller_id(cluster, 1);
        }
    }
}
