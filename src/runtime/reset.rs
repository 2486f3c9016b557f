//! An operator's ways on after a stop. Each only works out new commits; the caller makes them.

use super::marks::Marks;
use super::progress::{ModelState, Progress};
use super::recipe::Recipe;
use super::resume::{Standing, Trouble, all_partitions, survey};
use super::{Commit, Fault, Lookup, Partition, Perturbing, Topic};

#[derive(Default)]
pub struct Reset {
    pub commits: Vec<(Partition, Commit)>,
    /// What the commits will do, in sentences.
    pub effects: Vec<String>,
    /// What will be disclosed that was not.
    pub warnings: Vec<String>,
}

fn standings(
    lookup: &mut dyn Lookup,
    marks: &mut Marks,
    topics: &[Topic],
) -> Result<Vec<Standing>, Fault> {
    let partitions = all_partitions(lookup, topics)?;
    survey(lookup, marks, &partitions)
}

/// Moves each partition in trouble to the first offset that is neither published nor gone.
pub fn reset_offsets(lookup: &mut dyn Lookup, topics: &[Topic]) -> Result<Reset, Fault> {
    let mut reset = Reset::default();
    for standing in standings(lookup, &mut Marks::default(), topics)? {
        let Some(cause) = standing.cause() else { continue };
        let progress = mended(&standing);
        let mut effect = format!("{cause}. It goes on at offset {}", progress.offset);
        let known =
            standing.progress.as_ref().filter(|_| standing.trouble != Some(Trouble::Replaced));
        match known.map(|known| progress.offset - known.offset) {
            Some(0) => effect += ", where it had stopped",
            Some(gap @ 1..) => effect += &format!(", and {gap} offsets are never read"),
            _ => {}
        }
        if let Some(windows) = &progress.metadata.windows {
            effect += &blinded(progress.offset, windows.bookmark.blind);
        }
        reset.effects.push(effect);
        reset.commits.push((standing.partition, progress.to_commit()));
    }
    Ok(reset)
}

fn mended(standing: &Standing) -> Progress {
    let (start, end) = (standing.bounds.start, standing.bounds.end);
    let moved = match standing.trouble {
        Some(Trouble::Moved(offset)) => offset,
        _ => start,
    };
    let mut progress = Progress::fresh(moved.clamp(start, end), &standing.topic.id);
    let Some(known) = standing.progress.clone() else { return progress };
    let (mut model, mut windows) = (known.metadata.model, known.metadata.windows);
    if standing.trouble == Some(Trouble::Replaced) {
        model.iter_mut().for_each(|model| model.replay = start);
        if let Some(windows) = &mut windows {
            (windows.bookmark, windows.open, windows.exposed) = (Default::default(), false, 0);
            windows.bookmark.seen = start;
        }
    } else {
        // Never backwards, which would publish records twice.
        progress.offset = progress.offset.max(known.offset).min(end);
        let offset = progress.offset;
        model.iter_mut().for_each(|model| model.replay = model.replay.clamp(start, offset));
        if let Some(windows) = &mut windows {
            // Windows that begin elsewhere must not overlap those of an aborted transaction.
            if offset != known.offset {
                windows.bookmark.blind = windows.bookmark.blind.max(windows.exposure(end)).min(end);
            }
            windows.bookmark.seen = windows.bookmark.seen.clamp(offset, end);
        }
    }
    (progress.metadata.model, progress.metadata.windows) = (model, windows);
    progress
}

fn blinded(from: i64, to: i64) -> String {
    if to <= from {
        return String::new();
    }
    format!(
        ". An aborted transaction may have covered offsets {from} to {}, so those records go out \
         with null in their sensitive numbers",
        to - 1
    )
}

/// Starts a new generation of each shard's model, or of one. No prediction is published again.
pub fn reset_model(
    lookup: &mut dyn Lookup,
    shard: Option<i32>,
    relearn: bool,
) -> Result<Reset, Fault> {
    let mut reset = Reset::default();
    for standing in standings(lookup, &mut Marks::default(), &[Topic::Privacy])? {
        let index = standing.partition.index;
        if shard.is_some_and(|shard| shard != index) {
            continue;
        }
        standing.check()?;
        let Some(mut progress) = standing.progress else { continue };
        let generation = progress.metadata.model.as_ref().map_or(1, |model| model.generation) + 1;
        let (offset, first) = (progress.offset, standing.bounds.start);
        let (replay, how) = match relearn {
            true => (first, format!("relearns the privacy topic from offset {first}")),
            false => (offset, "starts empty".to_owned()),
        };
        progress.metadata.model = Some(ModelState::empty(generation, replay));
        reset.commits.push((standing.partition, progress.to_commit()));
        reset.effects.push(format!(
            "shard {index} loses its model and any records that wait for a label. Generation \
             {generation} {how}, and predicts from offset {offset}"
        ));
    }
    Ok(reset)
}

/// Accepts these settings, and no others, in place of those that the windows were formed under.
pub fn reset_settings(lookup: &mut dyn Lookup, duty: &Perturbing) -> Result<Reset, Fault> {
    let (mut reset, marks) = (Reset::default(), &mut Marks::default());
    let fingerprint = duty.recipe.fingerprint();
    let mut places = Vec::new();
    for standing in standings(lookup, marks, &[Topic::Raw])? {
        standing.check()?;
        let place = standing.place();
        let Some(mut progress) = standing.progress else { continue };
        let windows = progress.metadata.windows.as_mut();
        let Some(windows) = windows.filter(|windows| windows.settings != fingerprint) else {
            continue;
        };
        let earlier = Recipe::stored(lookup, marks, &windows.settings)?;
        let changes = duty.recipe.changes_since(earlier.as_ref());
        if changes.is_empty() || windows.accepted.as_ref() == Some(&fingerprint) {
            continue;
        }
        for change in changes {
            let (list, words) = match change.discloses {
                true => (&mut reset.warnings, format!("{}: {DISCLOSED}", change.words)),
                false => (&mut reset.effects, change.words),
            };
            if !list.contains(&words) {
                list.push(words);
            }
        }
        windows.accepted = Some(fingerprint.clone());
        let nulls = blinded(progress.offset, windows.exposure(standing.bounds.end));
        places.push(format!("{place} takes the new settings at offset {}{nulls}", progress.offset));
        reset.commits.push((standing.partition, progress.to_commit()));
    }
    reset.effects.extend(places);
    Ok(reset)
}

const DISCLOSED: &str = "its RAW VALUES WILL BE PUBLISHED, also those of the records that already \
                         wait in the raw topic";
