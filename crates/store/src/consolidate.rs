//! What a commit adds for the sake of other programs.
//!
//! A group may hold a copy of the metadata of everything below it, and xarray reads only that, so
//! the copy must follow every change. And while a commit to a folder is under way, the metadata of
//! each array in it has a field that no reader knows, so that none opens the array half changed.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use nthdim_core::Result;
use serde_json::{Value as Json, json};

use crate::json::{self, Object};
use crate::kv::{Changes, Edited, Edits, Value, Writer, under};
use crate::meta::{Node, V3};

pub const FIELD: &str = "consolidated_metadata";
const GUARD: &str = "nthdim_commit_in_progress";

/// The value of [`FIELD`] in a group without members.
pub fn empty() -> Json {
    json!({"kind": "inline", "must_understand": false, "metadata": {}})
}

/// The prefixes of the groups above `prefix`, from the root down.
pub fn ancestors(prefix: &str) -> impl Iterator<Item = &str> {
    let ends = prefix.match_indices('/').map(|(slash, _)| slash + 1);
    [0].into_iter().chain(ends).filter(|&end| end < prefix.len()).map(|end| &prefix[..end])
}

/// A document as it will be, and as it is during the commit.
struct Versions {
    last: Object,
    guarded: Object,
}

impl Versions {
    fn new(document: Object) -> Self {
        Self { last: document.clone(), guarded: document }
    }
}

fn copies(group: &mut Object) -> Option<&mut Object> {
    group.get_mut(FIELD)?.get_mut("metadata")?.as_object_mut()
}

pub fn complete(
    writer: &dyn Writer,
    mut edits: Edits,
    touched: &BTreeSet<String>,
) -> Result<Changes> {
    let needs_guards = writer.commits_in_steps() && edits.len() > 1;
    let state = Edited { committed: writer, layers: std::slice::from_ref(&edits) };
    let mut documents = BTreeMap::<&str, Versions>::new();
    let mut groups = BTreeMap::<&str, Option<Versions>>::new();
    for prefix in touched.iter().filter(|prefix| under(&edits, prefix).next().is_some()) {
        if !needs_guards && !edits.contains_key(&format!("{prefix}{V3}")) {
            continue;
        }
        let member = Node::read(&state, prefix)?.map(|node| {
            let mut versions = Versions::new(node.document);
            if !node.is_array {
                versions.last.insert(FIELD.into(), empty());
                return Versions::new(versions.last);
            }
            if needs_guards {
                versions.guarded.insert(GUARD.into(), json!({"must_understand": true}));
            }
            versions
        });
        for group in ancestors(prefix) {
            let versions = match groups.entry(group) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(slot) => {
                    slot.insert(Node::read(&state, group)?.and_then(|mut node| {
                        copies(&mut node.document).is_some().then(|| Versions::new(node.document))
                    }))
                }
            };
            let Some(Versions { last, guarded }) = versions else { continue };
            let name = prefix[group.len()..].trim_end_matches('/');
            let pairs = [
                (last, member.as_ref().map(|m| &m.last)),
                (guarded, member.as_ref().map(|m| &m.guarded)),
            ];
            for (copies, member) in pairs.into_iter().filter_map(|(g, m)| Some((copies(g)?, m))) {
                match member {
                    Some(member) => copies.insert(name.into(), member.clone().into()),
                    None => copies.shift_remove(name),
                };
            }
        }
        documents.extend(member.filter(|m| m.guarded != m.last).map(|m| (prefix.as_str(), m)));
    }
    documents.extend(groups.into_iter().filter_map(|(prefix, versions)| Some((prefix, versions?))));

    let mut guards = BTreeMap::new();
    for (prefix, Versions { last, guarded }) in documents {
        let key = format!("{prefix}{V3}");
        if guarded != last {
            guards.insert(key.clone(), json::document(&guarded));
        }
        let bytes = json::document(&last);
        if bytes.len() > json::MAX_DOCUMENT {
            nthdim_core::bail!(Value, "{key} would be longer than the limit for metadata");
        }
        edits.insert(key, Some(Value::in_memory(bytes)));
    }
    // A new group comes first too: paths find their store by climbing through groups.
    for key in touched.iter().filter(|_| needs_guards).map(|prefix| format!("{prefix}{V3}")) {
        if let (Entry::Vacant(guard), Some(Some(value))) =
            (guards.entry(key.clone()), edits.get(&key))
            && writer.get(&key)?.is_none()
        {
            guard.insert(value.open(writer)?.with_all(|bytes| Ok(bytes.to_vec()))?);
        }
    }
    Ok(Changes { edits, guards })
}
