//! The copies of its members' documents that a group holds, kept as text.
//!
//! A commit changes one or two of perhaps thousands. Parsing the others would take most of its time.

use std::collections::BTreeMap;

use nthdim_core::Result;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::consolidate::FIELD;
use super::meta::{Documents, Node};
use crate::backend::Snapshot;
use crate::json::{self, Object};

/// The text of each member's document, by its path. The order matters: zarr-python 3.1 loses members
/// unless those of each group are listed side by side.
pub type Copies = BTreeMap<String, String>;

#[derive(Deserialize)]
struct GroupText<'a> {
    #[serde(borrow)]
    consolidated_metadata: Option<ConsolidatedText<'a>>,
}

#[derive(Deserialize)]
struct ConsolidatedText<'a> {
    #[serde(borrow)]
    metadata: &'a RawValue,
}

/// Cuts the text of the copies out of a document that is plain JSON, and leaves an empty object there.
fn cut_out(document: &mut Vec<u8>) -> Option<String> {
    let group: GroupText<'_> = serde_json::from_slice(document).ok()?;
    let text = group.consolidated_metadata?.metadata.get();
    let start = text.as_ptr().addr() - document.as_ptr().addr();
    let text = text.starts_with('{').then(|| text.to_owned())?;
    document.splice(start..start + text.len(), *b"{}");
    Some(text)
}

fn read_apart(snapshot: &dyn Snapshot, prefix: &str) -> Result<Option<(Node, Option<String>)>> {
    let Some(mut documents) = Documents::read(snapshot, prefix)? else { return Ok(None) };
    let text = cut_out(&mut documents.main);
    Ok(Some((documents.parse()?, text)))
}

/// The node at `prefix`, whose document may lack its copies.
pub fn read_without(snapshot: &dyn Snapshot, prefix: &str) -> Result<Option<Node>> {
    Ok(read_apart(snapshot, prefix)?.map(|(node, _)| node))
}

/// The document at `prefix` without its copies, and those, if it has a place for them.
pub fn read(snapshot: &dyn Snapshot, prefix: &str) -> Result<Option<(Object, Copies)>> {
    let Some((Node { mut document, .. }, text)) = read_apart(snapshot, prefix)? else {
        return Ok(None);
    };
    let Some(parsed) = place_in(&mut document).and_then(|place| place.as_object_mut()) else {
        return Ok(None);
    };
    // A document with Python's bare NaN is no plain JSON, and so was parsed whole.
    let parsed = std::mem::take(parsed).into_iter().map(|(name, copy)| (name, json::text(&copy)));
    let texts: BTreeMap<String, &RawValue> = serde_json::from_str(text.as_deref().unwrap_or("{}"))
        .map_err(|cause| nthdim_core::error!(Value, "invalid JSON: {cause}"))?;
    let texts = texts.into_iter().map(|(name, copy)| (name, copy.get().to_owned()));
    Ok(Some((document, texts.chain(parsed).collect())))
}

fn place_in(group: &mut Object) -> Option<&mut serde_json::Value> {
    group.get_mut(FIELD)?.get_mut("metadata")
}

/// Whether this is the copy of a group.
pub fn is_group(copy: &str) -> bool {
    let says_so = |copy: Object| copy.get("node_type").is_some_and(|kind| kind == "group");
    copy.contains("\"group\"") && json::parse(copy.as_bytes()).is_ok_and(says_so)
}

/// The text of a group's document with these copies, each on a line of its own.
pub fn document<'a>(
    group: &Object,
    copies: impl Iterator<Item = (&'a String, &'a String)>,
) -> Vec<u8> {
    let mark = format!("{:x}", crate::random());
    let mut group = group.clone();
    *place_in(&mut group).expect("it was read with its copies") = mark.as_str().into();
    let text = json::document(&group);
    let text = String::from_utf8_lossy(&text);
    let (before, after) = text.split_once(&format!("\"{mark}\"")).expect("the mark was written");
    let mut whole = format!("{before}{{");
    for (index, (name, copy)) in copies.enumerate() {
        let comma = if index > 0 { "," } else { "" };
        whole.extend([comma, "\n      ", &json::text(&name.as_str().into()), ": ", copy]);
    }
    whole.extend(["\n    }", after]);
    whole.into_bytes()
}
