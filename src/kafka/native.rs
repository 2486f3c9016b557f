//! The calls that rdkafka does not wrap. All of the project's `unsafe` is here.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr;
use std::time::Duration;

use rdkafka::bindings as rd;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::message::BorrowedMessage;
use rdkafka::types::{RDKafkaAdminOp, RDKafkaRespErr};
use rdkafka::{ClientContext, Message};

use crate::stage::Header;

/// Runs its function on its pointer when it is dropped.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: it is built only from a fresh object and that object's destructor.
            unsafe { (self.1)(self.0) }
        }
    }
}

fn check(error: RDKafkaRespErr) -> Result<(), Code> {
    if error == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR { Ok(()) } else { Err(error.into()) }
}

/// A topic's id and its number of partitions, from a broker and not from a cache.
pub fn describe_topic(
    client: &Client<impl ClientContext>,
    name: &str,
    timeout: Duration,
) -> Result<(String, i32), Code> {
    let name = CString::new(name).map_err(|_| Code::InvalidTopic)?;
    let (client, millis) = (client.native_ptr(), timeout.as_millis() as c_int);
    let mut reason = [0 as c_char; 256];
    // SAFETY: the client outlives this block, librdkafka copies the request, and what is read from
    // the result is copied before its event is destroyed.
    unsafe {
        let topics = rd::rd_kafka_TopicCollection_of_topic_names([name.as_ptr()].as_mut_ptr(), 1);
        let topics = Owned(topics, rd::rd_kafka_TopicCollection_destroy);
        let kind = RDKafkaAdminOp::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
        let options =
            Owned(rd::rd_kafka_AdminOptions_new(client, kind), rd::rd_kafka_AdminOptions_destroy);
        let (text, room) = (reason.as_mut_ptr(), reason.len());
        check(rd::rd_kafka_AdminOptions_set_request_timeout(options.0, millis, text, room))?;
        let queue = Owned(rd::rd_kafka_queue_new(client), rd::rd_kafka_queue_destroy);
        rd::rd_kafka_DescribeTopics(client, topics.0, options.0, queue.0);
        let event =
            Owned(rd::rd_kafka_queue_poll(queue.0, millis + 1000), rd::rd_kafka_event_destroy);
        if event.0.is_null() {
            return Err(Code::OperationTimedOut);
        }
        check(rd::rd_kafka_event_error(event.0))?;
        let mut count = 0;
        let result = rd::rd_kafka_event_DescribeTopics_result(event.0);
        let described = rd::rd_kafka_DescribeTopics_result_topics(result, &mut count);
        if count == 0 {
            return Err(Code::UnknownTopicOrPartition);
        }
        let error = rd::rd_kafka_TopicDescription_error(*described);
        if !error.is_null() {
            check(rd::rd_kafka_error_code(error))?;
        }
        rd::rd_kafka_TopicDescription_partitions(*described, &mut count);
        let id = rd::rd_kafka_Uuid_base64str(rd::rd_kafka_TopicDescription_topic_id(*described));
        if id.is_null() || count == 0 {
            return Err(Code::LeaderNotAvailable);
        }
        Ok((CStr::from_ptr(id).to_string_lossy().into_owned(), count as i32))
    }
}

/// A partition's end as the last fetch gave it, without a request.
pub fn cached_end(client: &Client<impl ClientContext>, topic: &str, partition: i32) -> Option<i64> {
    let topic = CString::new(topic).ok()?;
    let (client, mut low, mut high) = (client.native_ptr(), 0, 0);
    // SAFETY: every pointer outlives the call.
    let result = unsafe {
        rd::rd_kafka_get_watermark_offsets(client, topic.as_ptr(), partition, &mut low, &mut high)
    };
    check(result).ok().map(|()| high).filter(|&high| high >= 0)
}

/// Whether every message is acknowledged. rdkafka's own flush sleeps in steps of 100 ms.
pub fn flush(client: &Client<impl ClientContext>, timeout: Duration) -> bool {
    // SAFETY: the client outlives the call.
    check(unsafe { rd::rd_kafka_flush(client.native_ptr(), timeout.as_millis() as c_int) }).is_ok()
}

/// The last header of each name. rdkafka's own reader panics on a name that is not UTF-8.
pub fn headers(message: &BorrowedMessage, names: &[String]) -> Vec<Header> {
    if names.is_empty() || message.headers().is_none() {
        return Vec::new();
    }
    let last = |name: &String| {
        let key = CString::new(name.as_str()).ok()?;
        let (mut all, mut value, mut size) = (ptr::null_mut(), ptr::null(), 0);
        // SAFETY: the message owns its headers, and the value is copied while it is borrowed.
        unsafe {
            check(rd::rd_kafka_message_headers(message.ptr(), &mut all)).ok()?;
            check(rd::rd_kafka_header_get_last(all, key.as_ptr(), &mut value, &mut size)).ok()?;
            let bytes = || std::slice::from_raw_parts(value.cast::<u8>(), size).to_vec();
            Some((name.clone(), (!value.is_null()).then(bytes)))
        }
    };
    names.iter().filter_map(last).collect()
}
