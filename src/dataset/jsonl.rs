//! JSON Lines. Its records go through the daemon's own decoder; this is what lies around them.

use serde_json::Value;

use super::DataError;
use super::lines::Lines;

/// Moves to the next line that is not blank.
pub fn advance(lines: &mut Lines) -> Result<bool, DataError> {
    while lines.advance()? {
        if !lines.bytes().trim_ascii().is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Refuses the other ways in which people save JSON, of which no line would read.
pub fn check_start(lines: &mut Lines) -> Result<(), DataError> {
    let start = lines.place();
    if !advance(lines)? {
        return Err(lines.error("the file is empty"));
    }
    let problem = match lines.bytes().trim_ascii() {
        [b'[', ..] => "this is a JSON array, not one object a line: convert it with jq -c '.[]'",
        b"{" => "this JSON is indented, not one object a line: convert it with jq -c .",
        _ => {
            lines.go_back(start);
            return Ok(());
        }
    };
    Err(lines.error(problem))
}

/// The line as a tree, with `null` for a bare `NaN` or `Infinity`.
pub fn parse(line: &[u8]) -> Option<Value> {
    serde_json::from_slice(line).or_else(|_| serde_json::from_slice(&with_nulls(line))).ok()
}

fn with_nulls(mut rest: &[u8]) -> Vec<u8> {
    let (mut out, mut in_text) = (Vec::with_capacity(rest.len()), false);
    while let [byte, ..] = *rest {
        let words = [&b"NaN"[..], b"Infinity", b"-Infinity"];
        if let Some(after) =
            words.iter().find_map(|word| rest.strip_prefix(*word)).filter(|_| !in_text)
        {
            out.extend_from_slice(b"null");
            rest = after;
            continue;
        }
        in_text ^= byte == b'"';
        let (taken, after) = rest.split_at(if byte == b'\\' { rest.len().min(2) } else { 1 });
        out.extend_from_slice(taken);
        rest = after;
    }
    out
}

/// The line without the member at `keys`.
pub fn without(line: &[u8], keys: &[String]) -> Option<Vec<u8>> {
    let mut tree = parse(line)?;
    let (last, parents) = keys.split_last()?;
    let parent = parents.iter().try_fold(&mut tree, |value, key| match value {
        Value::Array(items) => items.get_mut(key.parse::<usize>().ok()?),
        _ => value.get_mut(key),
    })?;
    parent.as_object_mut()?.shift_remove(last);
    serde_json::to_vec(&tree).ok()
}
