//! The names of chunks.

use std::fmt::Write;

use nthdim_core::{Result, Shape, bail};

use crate::json::{self, Object};

#[derive(Clone, Copy)]
pub struct Keys {
    /// Whether keys start with `c`, as they do by default in Zarr v3.
    is_prefixed: bool,
    separator: char,
    /// Whether the metadata leaves the separator open. Zarr v2 then means a dot, but its
    /// `NestedDirectoryStore` and early OME-Zarr writers used slashes without recording that.
    may_be_nested: bool,
    rank: usize,
}

fn separator(settings: &Object, name: &str) -> Result<Option<char>> {
    json::optional(settings, name, |text| text.as_str()?.parse().ok().filter(|c| "/.".contains(*c)))
}

impl Keys {
    pub fn v2(document: &Object, rank: usize) -> Result<Self> {
        let separator = separator(document, "dimension_separator")?;
        let may_be_nested = separator.is_none() && rank > 1;
        Ok(Self { is_prefixed: false, separator: separator.unwrap_or('.'), may_be_nested, rank })
    }

    pub fn v3(document: &Object, rank: usize) -> Result<Self> {
        let (name, settings) = json::field(document, "chunk_key_encoding", json::named)?;
        let (is_prefixed, usual) = match name {
            "default" => (true, '/'),
            "v2" => (false, '.'),
            _ => bail!(Value, "the chunk key encoding {name:?} is not supported"),
        };
        Ok(Self {
            is_prefixed,
            separator: separator(&settings, "separator")?.unwrap_or(usual),
            may_be_nested: false,
            rank,
        })
    }

    pub fn separator(&self) -> char {
        self.separator
    }

    /// The other keys under which a chunk that is absent may be found.
    pub fn nested(&self) -> Option<Self> {
        self.may_be_nested.then_some(Self { separator: '/', may_be_nested: false, ..*self })
    }

    /// What `look` finds under the key of the chunk at `place`, and that key.
    pub fn find<T>(
        &self,
        prefix: &str,
        place: &[usize],
        look: impl Fn(&str) -> Result<Option<T>>,
    ) -> Result<Option<(String, T)>> {
        let key = self.name(prefix, place);
        match (look(&key)?, self.nested()) {
            (Some(found), _) => Ok(Some((key, found))),
            (None, Some(nested)) => nested.find(prefix, place, look),
            (None, None) => Ok(None),
        }
    }

    /// The key of the chunk at `place` in the array at `prefix`.
    pub fn name(&self, prefix: &str, place: &[usize]) -> String {
        let mut key = String::with_capacity(prefix.len() + 1 + 4 * place.len());
        key.push_str(prefix);
        if self.is_prefixed || place.is_empty() {
            key.push(if self.is_prefixed { 'c' } else { '0' });
        }
        for index in place {
            if key.len() > prefix.len() {
                key.push(self.separator);
            }
            let _ = write!(key, "{index}");
        }
        key
    }

    /// The place of the chunk that has this name within its array, if it is a chunk's name.
    pub fn place(&self, name: &str) -> Option<Shape> {
        if let Some(nested) = self.nested().filter(|_| name.contains('/')) {
            return nested.place(name);
        }
        let indices = name.split(self.separator).skip(self.is_prefixed.into()).take(self.rank);
        let place: Shape = indices.map(|index| index.parse().ok()).collect::<Option<_>>()?;
        (place.len() == self.rank && self.name("", &place) == name).then_some(place)
    }
}
