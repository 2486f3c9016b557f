//! Decides what becomes of a raw message.

use super::Message;
use super::message::header_bytes;
use crate::record::{Code, Decoded, Decoder, Record, RecordSettings, Schema, Skip, limits};

pub struct Intake {
    decoder: Decoder,
    settings: RecordSettings,
    /// Whole after a message that was accepted.
    pub(super) record: Record,
}

impl Intake {
    pub fn new(settings: &RecordSettings, schema: &Schema) -> Self {
        let decoder = Decoder::new(settings, schema);
        Self { decoder, settings: settings.clone(), record: Record::default() }
    }

    pub fn judge(&mut self, message: &Message) -> Decoded {
        let Some(value) = message.value else { return Decoded::Skipped(Skip::Tombstone) };
        let key = message.key.filter(|_| self.settings.keep_key).map_or(0, <[u8]>::len);
        match self.decoder.decode(value, &mut self.record) {
            Decoded::Accepted
                if key + header_bytes(message.headers) > limits::RECORD_TEXT_BYTES =>
            {
                Decoded::Rejected(Code::TextTooLong.into())
            }
            decoded => decoded,
        }
    }
}
