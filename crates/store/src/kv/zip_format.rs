//! The records of a zip file. Any zip is read; what is written is always Zip64, uncompressed.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

use nthdim_core::{Error, Result, bail, error};

use super::is_plain;
use crate::scratch::Scratch;

const LOCAL: &[u8] = b"PK\x03\x04";
const CENTRAL: &[u8] = b"PK\x01\x02";
const END: &[u8] = b"PK\x05\x06";
const END64: &[u8] = b"PK\x06\x06";
const LOCATOR: &[u8] = b"PK\x06\x07";
const LOCAL_LEN: usize = 30;
const CENTRAL_LEN: usize = 46;
const END_LEN: usize = 22;
const END64_LEN: usize = 56;
const LOCATOR_LEN: usize = 20;
const VERSION: u64 = 45;
const MADE_ON_UNIX: u64 = 3 << 8;
const UTF8_NAMES: u64 = 1 << 11;
const FIRST_OF_1980: u64 = 0x21 << 16;
const REGULAR_FILE: u64 = 0o100644 << 16;
const SEE_ZIP64: u64 = u32::MAX as u64;
const ZIP64_FIELD: u64 = 1;

pub const STORED: u16 = 0;
pub const DEFLATED: u16 = 8;

/// A file in a zip. `offset` is that of its local header.
#[derive(Clone, Copy)]
pub struct Entry {
    pub offset: u64,
    pub stored_len: u64,
    pub len: u64,
    pub crc32: u32,
    pub method: u16,
    pub is_encrypted: bool,
}

pub type Directory = BTreeMap<String, Entry>;

pub fn damaged(what: &str) -> Error {
    error!(Io, "the zip file is damaged: {what}")
}

/// The little-endian number in the `len` bytes at `at`.
pub fn number(bytes: &[u8], at: usize, len: usize) -> u64 {
    bytes[at..at + len].iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// Appends little-endian numbers of the given lengths.
pub fn push(bytes: &mut Vec<u8>, fields: &[(u64, usize)]) {
    for (number, len) in fields {
        bytes.extend_from_slice(&number.to_le_bytes()[..*len]);
    }
}

fn push_common(bytes: &mut Vec<u8>, name: &str, crc32: u32, extra_len: u64) {
    push(bytes, &[(VERSION, 2), (UTF8_NAMES, 2), (STORED.into(), 2), (FIRST_OF_1980, 4)]);
    push(bytes, &[(crc32.into(), 4), (SEE_ZIP64, 4), (SEE_ZIP64, 4)]);
    push(bytes, &[(name.len() as u64, 2), (extra_len, 2)]);
}

pub fn local_header(name: &str, len: u64, crc32: u32) -> Vec<u8> {
    let mut bytes = LOCAL.to_vec();
    push_common(&mut bytes, name, crc32, 20);
    bytes.extend_from_slice(name.as_bytes());
    push(&mut bytes, &[(ZIP64_FIELD, 2), (16, 2), (len, 8), (len, 8)]);
    bytes
}

pub fn local_header_len(name: &str) -> u64 {
    (LOCAL_LEN + name.len() + 20) as u64
}

/// The central directory and the records that end the file, to be written at `offset`.
pub fn tail(directory: &Directory, offset: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (name, entry) in directory {
        bytes.extend_from_slice(CENTRAL);
        push(&mut bytes, &[(MADE_ON_UNIX | VERSION, 2)]);
        push_common(&mut bytes, name, entry.crc32, 28);
        push(&mut bytes, &[(0, 6), (REGULAR_FILE, 4), (SEE_ZIP64, 4)]);
        bytes.extend_from_slice(name.as_bytes());
        push(&mut bytes, &[(ZIP64_FIELD, 2), (24, 2)]);
        push(&mut bytes, &[(entry.len, 8), (entry.len, 8), (entry.offset, 8)]);
    }
    let (count, len) = (directory.len() as u64, bytes.len() as u64);
    bytes.extend_from_slice(END64);
    push(&mut bytes, &[(END64_LEN as u64 - 12, 8), (MADE_ON_UNIX | VERSION, 2), (VERSION, 2)]);
    push(&mut bytes, &[(0, 8), (count, 8), (count, 8), (len, 8), (offset, 8)]);
    bytes.extend_from_slice(LOCATOR);
    push(&mut bytes, &[(0, 4), (offset + len, 8), (1, 4)]);
    bytes.extend_from_slice(END);
    let count = count.min(u16::MAX.into());
    push(&mut bytes, &[(0, 4), (count, 2), (count, 2)]);
    push(&mut bytes, &[(len.min(SEE_ZIP64), 4), (offset.min(SEE_ZIP64), 4), (0, 2)]);
    bytes
}

/// The `len` bytes at `offset`, which must lie before `end`.
pub fn read(file: &File, offset: u64, len: u64, end: u64) -> Result<Scratch> {
    if offset.saturating_add(len) > end {
        return Err(damaged("a record lies past its end"));
    }
    let mut bytes = Scratch::new(len as usize)?;
    file.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
}

/// The directory of the zip that makes up the first `end` bytes of `file`.
pub fn directory(file: &File, end: u64) -> Result<Directory> {
    let searched = end.min((LOCATOR_LEN + END_LEN + usize::from(u16::MAX)) as u64);
    let tail = read(file, end - searched, searched, end)?;
    let Some(at) = tail.windows(END_LEN).rposition(|record| record.starts_with(END)) else {
        return Err(damaged("it has no directory, so it may be truncated"));
    };
    let (mut len, mut offset) = (number(&tail, at + 12, 4), number(&tail, at + 16, 4));
    if let Some(locator) = at.checked_sub(LOCATOR_LEN).filter(|&i| tail[i..].starts_with(LOCATOR)) {
        let record = read(file, number(&tail, locator + 8, 8), END64_LEN as u64, end)?;
        (len, offset) = (number(&record, 40, 8), number(&record, 48, 8));
    }
    let records = read(file, offset, len, end)?;
    let (mut rest, mut directory) = (&records[..], Directory::new());
    while !rest.is_empty() {
        let (name, entry) =
            central(&mut rest).ok_or_else(|| damaged("its directory is unreadable"))?;
        // Of two entries with one name, the later replaces the earlier.
        if is_plain(&name) {
            directory.insert(name, entry);
        }
    }
    Ok(directory)
}

fn central(rest: &mut &[u8]) -> Option<(String, Entry)> {
    let fixed = rest.split_off(..CENTRAL_LEN).filter(|fixed| fixed.starts_with(CENTRAL))?;
    let name = rest.split_off(..number(fixed, 28, 2) as usize)?;
    let mut extra = rest.split_off(..number(fixed, 30, 2) as usize)?;
    rest.split_off(..number(fixed, 32, 2) as usize)?;
    let mut sizes = [24, 20, 42].map(|at| number(fixed, at, 4));
    while let Some(head) = extra.split_off(..4) {
        let mut field = extra.split_off(..number(head, 2, 2) as usize)?;
        if number(head, 0, 2) == ZIP64_FIELD {
            for size in sizes.iter_mut().filter(|size| **size == SEE_ZIP64) {
                *size = number(field.split_off(..8)?, 0, 8);
            }
        }
    }
    let [len, stored_len, offset] = sizes;
    let (crc32, method) = (number(fixed, 16, 4) as u32, number(fixed, 10, 2) as u16);
    let entry = Entry { offset, stored_len, len, crc32, method, is_encrypted: fixed[8] & 1 == 1 };
    let name = String::from_utf8_lossy(name).replace('\\', "/");
    Some((name.strip_prefix("./").map_or_else(|| name.clone(), str::to_owned), entry))
}

/// Where the bytes of an entry start.
pub fn data_offset(file: &File, entry: &Entry, end: u64) -> Result<u64> {
    let header = read(file, entry.offset, LOCAL_LEN as u64, end)?;
    let start = entry.offset + LOCAL_LEN as u64 + number(&header, 26, 2) + number(&header, 28, 2);
    if !header.starts_with(LOCAL) || start.saturating_add(entry.stored_len) > end {
        return Err(damaged("an entry is not where its directory says"));
    }
    if entry.is_encrypted {
        bail!(Value, "the zip file is encrypted");
    }
    Ok(start)
}
