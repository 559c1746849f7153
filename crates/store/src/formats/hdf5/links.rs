//! The names in a group.
//!
//! The library's own listing opens every member, so that one which it cannot parse would hide the
//! rest, and it leaves out the links that it does not follow.

use std::collections::BTreeMap;
use std::sync::Arc;

use hdf5_reader::btree_v1::collect_btree_v1_leaves_storage;
use hdf5_reader::btree_v2::{BTreeV2Header, BTreeV2Record, collect_btree_v2_records_storage};
use hdf5_reader::error::Result as Hdf5Result;
use hdf5_reader::fractal_heap::{FractalHeap, FractalHeapDirectBlockCache};
use hdf5_reader::io::Cursor;
use hdf5_reader::local_heap::LocalHeap;
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::link::{self, LinkMessage, LinkTarget};
use hdf5_reader::messages::link_info::LinkInfoMessage;
use hdf5_reader::messages::symbol_table_msg::SymbolTableMessage;
use hdf5_reader::symbol_table::SymbolTableNode;
use nthdim_core::Result;

use super::{Hdf5, translated};
use crate::backend::hold;

/// The `cache_type` of a soft link in a symbol table.
const SOFT_LINK: u32 = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    /// To the object at this address.
    Hard(u64),
    Soft,
    External,
}

pub type Links = BTreeMap<String, Link>;

fn named(message: LinkMessage) -> (String, Link) {
    let link = match message.target {
        LinkTarget::Hard { address } => Link::Hard(address),
        LinkTarget::Soft { .. } => Link::Soft,
        LinkTarget::External { .. } => Link::External,
    };
    (message.name, link)
}

impl Hdf5 {
    /// The links of the group at `address`.
    pub(super) fn links(&self, address: u64) -> Result<Arc<Links>> {
        if let Some(links) = hold(&self.links).get(&address) {
            return Ok(links.clone());
        }
        let mut links = Links::new();
        for message in &self.messages(address)?.messages {
            match message {
                HdfMessage::Link(link) => links.extend([named(link.clone())]),
                HdfMessage::LinkInfo(info) => {
                    links.extend(self.links_in_heap(info).map_err(translated)?)
                }
                HdfMessage::SymbolTable(table) => {
                    links.extend(self.links_in_table(table).map_err(translated)?)
                }
                _ => {}
            }
        }
        Ok(hold(&self.links).entry(address).or_insert(links.into()).clone())
    }

    /// The links of a large group in the newer layout.
    fn links_in_heap(&self, info: &LinkInfoMessage) -> Hdf5Result<Links> {
        let storage = self.file.storage();
        let offsets = self.file.superblock().offset_size;
        let lengths = self.file.superblock().length_size;
        let mut links = Links::new();
        if Cursor::is_undefined_offset(info.fractal_heap_address, offsets) {
            return Ok(links);
        }
        let heap =
            FractalHeap::parse_at_storage(storage, info.fractal_heap_address, offsets, lengths)?;
        let tree = BTreeV2Header::parse_at_storage(
            storage,
            info.btree_name_index_address,
            offsets,
            lengths,
        )?;
        let mut blocks = FractalHeapDirectBlockCache::default();
        for record in
            collect_btree_v2_records_storage(storage, &tree, offsets, lengths, None, &[], None)?
        {
            if let BTreeV2Record::LinkNameHash { heap_id, .. } = record {
                let bytes = heap.get_object_storage_cached(
                    &heap_id,
                    storage,
                    offsets,
                    lengths,
                    &mut blocks,
                )?;
                links.extend([named(link::parse(
                    &mut Cursor::new(&bytes),
                    offsets,
                    lengths,
                    bytes.len(),
                )?)]);
            }
        }
        Ok(links)
    }

    /// The links of a group in the older layout.
    fn links_in_table(&self, table: &SymbolTableMessage) -> Hdf5Result<Links> {
        let storage = self.file.storage();
        let offsets = self.file.superblock().offset_size;
        let lengths = self.file.superblock().length_size;
        let heap = LocalHeap::parse_at_storage(storage, table.heap_address, offsets, lengths)?;
        let mut links = Links::new();
        for (_, address) in collect_btree_v1_leaves_storage(
            storage,
            table.btree_address,
            offsets,
            lengths,
            None,
            &[],
            None,
        )? {
            // A node has 8 bytes that end in the count of its entries, each of two offsets and 24 bytes.
            let head = storage.read_range(address, 8)?;
            let count = usize::from(u16::from_le_bytes([head[6], head[7]]));
            let bytes = storage.read_range(address, 8 + count * (2 * usize::from(offsets) + 24))?;
            for entry in SymbolTableNode::parse(&mut Cursor::new(&bytes), offsets, lengths)?.entries
            {
                let is_soft = entry.cache_type == SOFT_LINK;
                let link =
                    if is_soft { Link::Soft } else { Link::Hard(entry.object_header_address) };
                links.insert(heap.get_string_storage(entry.link_name_offset, storage)?, link);
            }
        }
        Ok(links)
    }
}
