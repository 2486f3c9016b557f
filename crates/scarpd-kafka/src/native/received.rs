//! Reads a message that librdkafka has fetched, without copying it.

use std::ffi::{CStr, CString, c_void};
use std::marker::PhantomData;
use std::ptr;

use rdkafka::bindings as rd;
use rdkafka::bindings::rd_kafka_timestamp_type_t::RD_KAFKA_TIMESTAMP_NOT_AVAILABLE as NO_TIME;
use rdkafka::message::BorrowedMessage;
use scarpd_core::record::codec::APICURIO_HEADER;
use scarpd_core::runtime::{Timestamp, Topic};
use scarpd_core::stage::{Header, Message, Writer, backfill_header};

use super::check;

/// A fetched message that is not an error. It borrows from whatever owns the message.
#[derive(Clone, Copy)]
pub struct Received<'a> {
    pub(super) message: *const rd::rd_kafka_message_t,
    pub(super) owner: PhantomData<&'a ()>,
}

impl<'a> From<&'a BorrowedMessage<'_>> for Received<'a> {
    fn from(message: &'a BorrowedMessage) -> Self {
        Self { message: message.ptr(), owner: PhantomData }
    }
}

impl<'a> Received<'a> {
    fn fields(self) -> &'a rd::rd_kafka_message_t {
        // SAFETY: the owner keeps the message alive, and librdkafka no longer changes these fields.
        unsafe { &*self.message }
    }

    pub fn partition(self) -> i32 {
        self.fields().partition
    }

    pub fn offset(self) -> i64 {
        self.fields().offset
    }

    /// The length of the key and the value.
    pub fn bytes(self) -> usize {
        self.fields().key_len + self.fields().len
    }

    /// Passes the message to `visit`, with the headers named in `kept` and the backfill header.
    pub fn visit<T>(self, topic: Topic, kept: &[String], visit: impl FnOnce(&Message) -> T) -> T {
        let (fields, headers) = (self.fields(), self.headers());
        let mut kind = NO_TIME;
        // SAFETY: the message is alive, and owns its key and its value.
        let (key, value, millis) = unsafe {
            let millis = rd::rd_kafka_message_timestamp(self.message, &mut kind);
            (bytes(fields.key, fields.key_len), bytes(fields.payload, fields.len), millis)
        };
        visit(&Message {
            partition: topic.partition(fields.partition),
            offset: fields.offset,
            time: (kind != NO_TIME && millis != -1).then(|| Timestamp::from_millis(millis)),
            key,
            value,
            headers: &headers.map(|headers| headers.copy(kept)).unwrap_or_default(),
            schema_header: headers.and_then(Headers::schema),
            writer: Writer::Unknown,
        })
    }

    /// The header in which a serializer may name the value's schema.
    pub fn schema_header(self) -> Option<&'a [u8]> {
        self.headers()?.schema()
    }

    /// Call this once for each message: if there is no header, librdkafka parses again each time.
    fn headers(self) -> Option<Headers<'a>> {
        let mut all = ptr::null_mut();
        // SAFETY: the message is alive, and owns the list that is returned.
        check(unsafe { rd::rd_kafka_message_headers(self.message, &mut all) }).ok()?;
        Some(Headers { all, owner: self.owner })
    }
}

/// A message's headers. rdkafka's own reader panics on a name that is not UTF-8.
#[derive(Clone, Copy)]
struct Headers<'a> {
    all: *const rd::rd_kafka_headers_t,
    owner: PhantomData<&'a ()>,
}

impl<'a> Headers<'a> {
    /// The last header of each name in `kept`, and the backfill header if its value is `true`.
    fn copy(self, kept: &[String]) -> Vec<Header> {
        let last = |name: &String| {
            let value = self.last(&CString::new(name.as_str()).ok()?)?;
            Some((name.clone(), value.map(Vec::from)))
        };
        let (mut headers, backfill) =
            (Vec::from_iter(kept.iter().filter_map(last)), backfill_header());
        if last(&backfill.0).as_ref() == Some(&backfill) && !headers.contains(&backfill) {
            headers.push(backfill);
        }
        headers
    }

    fn schema(self) -> Option<&'a [u8]> {
        let of_apicurio = [c"apicurio.value.globalId", c"apicurio.value.contentId"];
        let is_apicurio = || of_apicurio.iter().any(|name| self.last(name).is_some());
        self.last(c"__value_schema_id")
            .flatten()
            .or_else(|| is_apicurio().then_some(APICURIO_HEADER))
    }

    /// The value of the last header with this name, which may be null.
    fn last(self, name: &CStr) -> Option<Option<&'a [u8]>> {
        let (mut value, mut size) = (ptr::null(), 0);
        // SAFETY: the message owns the list and its values, and outlives the result.
        unsafe {
            check(rd::rd_kafka_header_get_last(self.all, name.as_ptr(), &mut value, &mut size))
                .ok()?;
            Some(bytes(value, size))
        }
    }
}

/// # Safety
///
/// `start` must be null, or point to `length` bytes that stay unchanged for `'a`.
unsafe fn bytes<'a>(start: *const c_void, length: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller has promised it.
    (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start.cast(), length) })
}
