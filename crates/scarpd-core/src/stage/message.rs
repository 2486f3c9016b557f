//! The messages that a role reads, and the outbox that collects the messages that it writes.

use super::{Partition, Timestamp, Topic};
use crate::record::codec::{Codec, Frame};

pub type Header = (String, Option<Vec<u8>>);

/// A raw record with this header, set to `true`, is historical data: it is learnt from and gets no
/// decision. The header is copied to the record's privacy record and prediction.
const BACKFILL: (&str, &[u8]) = ("scarpd-backfill", b"true");

pub fn backfill_header() -> Header {
    (BACKFILL.0.to_owned(), Some(BACKFILL.1.to_vec()))
}

/// One message read from Kafka. It may hold raw values, so it does not implement `Debug`.
#[derive(Clone, Copy)]
pub struct Message<'a> {
    pub partition: Partition,
    pub offset: i64,
    pub time: Option<Timestamp>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// Only the headers that `record.keep_headers` names, and the backfill header, are ever read.
    pub headers: &'a [Header],
    /// The header `__value_schema_id`.
    pub schema_header: Option<&'a [u8]>,
    pub writer: Writer<'a>,
}

/// The schema that a message was written with, which the transport has looked up.
#[derive(Clone, Copy)]
pub enum Writer<'a> {
    /// There is no registry, or the message names no schema.
    Unknown,
    Schema(&'a dyn Codec),
    /// The message's schema id is listed in `registry.reject_ids`.
    Rejected,
}

impl<'a> Message<'a> {
    /// A message with nothing but this value.
    pub fn new(partition: Partition, offset: i64, value: Option<&'a [u8]>) -> Self {
        let (time, key, schema_header) = (None, None, None);
        Self {
            partition,
            offset,
            time,
            key,
            value,
            headers: &[],
            schema_header,
            writer: Writer::Unknown,
        }
    }

    /// The message's schema id and payload. None if the message names no schema.
    pub fn frame(&self) -> Option<Frame<'a>> {
        Frame::of(self.value?, self.schema_header)
    }

    pub fn is_backfill(&self) -> bool {
        self.headers
            .iter()
            .any(|(name, value)| name == BACKFILL.0 && value.as_deref() == Some(BACKFILL.1))
    }
}

#[derive(Clone, Copy)]
pub struct Output<'a> {
    pub topic: Topic,
    /// Without a partition, the producer chooses one by the key.
    pub partition: Option<i32>,
    pub key: Option<&'a [u8]>,
    pub value: &'a [u8],
    pub headers: &'a [Header],
}

impl Output<'_> {
    pub fn bytes(&self) -> usize {
        self.key.map_or(0, <[u8]>::len) + self.value.len() + header_bytes(self.headers)
    }
}

/// The output messages of one transaction, in one buffer that a later transaction reuses.
#[derive(Default)]
pub struct Outbox {
    bytes: Vec<u8>,
    headers: Vec<Header>,
    header_bytes: usize,
    padding: usize,
    envelopes: Vec<Envelope>,
    origins: Vec<(Timestamp, u32)>,
}

/// A message's key, value and headers begin where those of the message before it end.
struct Envelope {
    topic: Topic,
    partition: Option<i32>,
    has_key: bool,
    key_bytes: u32,
    headers_end: u32,
    value_end: usize,
}

impl Outbox {
    /// Adds one message, whose value `write` appends to the buffer that it is given.
    pub fn push(
        &mut self,
        topic: Topic,
        partition: Option<i32>,
        key: Option<&[u8]>,
        headers: &[Header],
        write: impl FnOnce(&mut Vec<u8>),
    ) {
        self.bytes.extend_from_slice(key.unwrap_or_default());
        write(&mut self.bytes);
        self.headers.extend_from_slice(headers);
        self.header_bytes += header_bytes(headers);
        self.envelopes.push(Envelope {
            topic,
            partition,
            has_key: key.is_some(),
            key_bytes: key.map_or(0, <[u8]>::len) as u32,
            headers_end: self.headers.len() as u32,
            value_end: self.bytes.len(),
        });
    }

    /// Notes the timestamp of the raw record from which a message comes, for the latency metric.
    pub fn note_origin(&mut self, time: Option<Timestamp>) {
        match (time, self.origins.last_mut()) {
            (Some(time), Some((last, count))) if *last == time => *count += 1,
            (time, _) => self.origins.extend(time.map(|time| (time, 1))),
        }
    }

    /// The timestamps given to `note_origin`, each with the number of consecutive messages that had
    /// it.
    pub fn origins(&self) -> &[(Timestamp, u32)] {
        &self.origins
    }

    pub fn iter(&self) -> impl Iterator<Item = Output<'_>> {
        (0..self.envelopes.len()).map(|index| self.get(index))
    }

    /// The message at this index, in the order of [`iter`](Self::iter).
    pub fn get(&self, index: usize) -> Output<'_> {
        let (own, before) = (&self.envelopes[index], self.envelopes[..index].last());
        let (start, first_header) = before.map_or((0, 0), |it| (it.value_end, it.headers_end));
        let (key, value) = self.bytes[start..own.value_end].split_at(own.key_bytes as usize);
        Output {
            topic: own.topic,
            partition: own.partition,
            key: own.has_key.then_some(key),
            value,
            headers: &self.headers[first_header as usize..own.headers_end as usize],
        }
    }

    pub fn is_empty(&self) -> bool {
        self.envelopes.is_empty()
    }

    /// Adds to the outbox's reported size without sending anything. Callers pad sensitive values to
    /// a fixed length, so that their real length cannot affect when a transaction is full.
    pub fn pad(&mut self, bytes: usize) {
        self.padding += bytes;
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len() + self.header_bytes + self.padding
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.headers.clear();
        (self.header_bytes, self.padding) = (0, 0);
        self.envelopes.clear();
        self.origins.clear();
    }
}

pub(crate) fn header_bytes(headers: &[Header]) -> usize {
    headers.iter().map(|(name, value)| name.len() + value.as_ref().map_or(0, Vec::len)).sum()
}
