//! The metadata of a commit: all that a partition's next owner needs, in a few hundred bytes.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Commit;
use super::checkpoint::Pointer;
use crate::stage::Bookmark;

const FORMAT: u32 = 1;

/// No transaction reads further than this past the last commit, but for its last message. That
/// bounds what an aborted one can have published.
pub const SPAN: i64 = 20_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    pub offset: i64,
    pub metadata: Metadata,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metadata {
    format: u32,
    pub topic_id: String,
    /// Of a raw partition.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub windows: Option<Windows>,
    /// Of a privacy partition.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelState>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Windows {
    /// The fingerprint of the settings that the bookmark was made under.
    pub settings: String,
    /// That of other settings, which `reset settings` has accepted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted: Option<String>,
    #[serde(flatten)]
    pub bookmark: Bookmark,
    /// False after a clean stop, which leaves no transaction behind.
    pub open: bool,
    /// Transactions of earlier owners may have published, and aborted, means below this offset.
    pub exposed: i64,
}

impl Windows {
    /// `exposed`, counting the owner that made this commit. `end` is the partition's.
    pub fn exposure(&self, end: i64) -> i64 {
        let seen = self.bookmark.seen;
        if self.open && end > seen { self.exposed.max(end.min(seen + SPAN)) } else { self.exposed }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelState {
    pub generation: u32,
    /// Without one, the model starts empty.
    pub checkpoint: Option<Pointer>,
    /// The model is the checkpoint, and then the messages from here to the commit's offset.
    pub replay: i64,
    /// The version of the last snapshot.
    pub published: u64,
}

impl ModelState {
    pub fn empty(generation: u32, replay: i64) -> Self {
        Self { generation, checkpoint: None, replay, published: 0 }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Unreadable {
    Newer,
    Foreign,
}

/// Reads JSON that has a `format`, looking at that first.
pub fn read_versioned<T: DeserializeOwned>(json: &[u8], known: u32) -> Result<T, Unreadable> {
    #[derive(Deserialize)]
    struct Head {
        format: u32,
    }
    match serde_json::from_slice(json) {
        Ok(Head { format }) if format > known => Err(Unreadable::Newer),
        _ => serde_json::from_slice(json).map_err(|_| Unreadable::Foreign),
    }
}

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("every key is a string")
}

impl Progress {
    pub fn fresh(offset: i64, topic_id: &str) -> Self {
        let topic_id = topic_id.to_owned();
        Self { offset, metadata: Metadata { format: FORMAT, topic_id, windows: None, model: None } }
    }

    pub fn read(commit: &Commit) -> Result<Self, Unreadable> {
        let metadata = read_versioned(commit.metadata.as_bytes(), FORMAT)?;
        Ok(Self { offset: commit.offset, metadata })
    }

    pub fn to_commit(&self) -> Commit {
        Commit { offset: self.offset, metadata: json(&self.metadata) }
    }

    /// The offsets that must exist for a new owner to get back to this state.
    pub fn needs(&self) -> (i64, i64) {
        let Metadata { model, windows, .. } = &self.metadata;
        let first = model.as_ref().map_or(self.offset, |model| model.replay);
        (first, windows.as_ref().map_or(self.offset, |windows| windows.bookmark.seen))
    }
}
