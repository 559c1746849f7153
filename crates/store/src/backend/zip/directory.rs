//! The entries of a zip file, by name.
//!
//! A file may have millions, so they are kept in one sorted list with their names in one string. That
//! takes under half the memory of a map of strings.

use std::ops::Range;

/// A file in a zip.
#[derive(Clone, Copy)]
pub struct Entry {
    /// Where its local header starts.
    pub offset: u64,
    pub stored_len: u64,
    pub len: u64,
    pub crc32: u32,
    pub method: u16,
    pub is_encrypted: bool,
}

/// Entries in any order, on their way to a [`Directory`].
#[derive(Default)]
pub struct Listing {
    names: String,
    entries: Vec<(Range<usize>, Entry)>,
}

impl Listing {
    pub fn push(&mut self, name: &str, entry: Entry) {
        let start = self.names.len();
        self.names.push_str(name);
        self.entries.push((start..self.names.len(), entry));
    }

    /// Of two entries with one name, the later replaces the earlier.
    pub fn sort(mut self) -> Directory {
        let name = |range: &Range<usize>| &self.names[range.clone()];
        self.entries
            .sort_unstable_by_key(|(range, _)| (name(range), std::cmp::Reverse(range.start)));
        self.entries.dedup_by_key(|(range, _)| name(range));
        Directory(self)
    }
}

/// Entries in the order of their names, which all differ.
#[derive(Default)]
pub struct Directory(Listing);

impl Directory {
    /// The entries whose names start with `prefix`.
    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a Entry)> {
        let Listing { names, entries } = &self.0;
        let first = entries.partition_point(|(name, _)| &names[name.clone()] < prefix);
        let rest = entries[first..].iter().map(|(name, entry)| (&names[name.clone()], entry));
        rest.take_while(move |(name, _)| name.starts_with(prefix))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Entry)> {
        self.under("")
    }

    pub fn get(&self, key: &str) -> Option<Entry> {
        self.under(key).next().filter(|(name, _)| *name == key).map(|(_, entry)| *entry)
    }
}
