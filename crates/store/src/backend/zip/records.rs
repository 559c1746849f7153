//! The records of a zip file. Any zip is read; what is written is always Zip64, uncompressed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crc_fast::{CrcAlgorithm, Digest};
use nthdim_core::{Error, Result, bail, error};

use super::directory::{Directory, Entry, Listing};
use crate::backend::is_plain;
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

/// The directory is read and written in pieces of this size, since it may be larger than the budget.
const PIECE: usize = 256 << 10;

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

/// Hands `write` the central directory and the records that end the file, which go at `offset`.
pub fn write_tail(
    directory: &Directory,
    offset: u64,
    mut write: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let mut bytes = Vec::new();
    let mut count = 0;
    let mut written = 0;
    for (name, entry) in directory.iter() {
        if bytes.len() >= PIECE {
            write(&bytes)?;
            written += bytes.len();
            bytes.clear();
        }
        count += 1;
        bytes.extend_from_slice(CENTRAL);
        push(&mut bytes, &[(MADE_ON_UNIX | VERSION, 2)]);
        push_common(&mut bytes, name, entry.crc32, 28);
        push(&mut bytes, &[(0, 6), (REGULAR_FILE, 4), (SEE_ZIP64, 4)]);
        bytes.extend_from_slice(name.as_bytes());
        push(&mut bytes, &[(ZIP64_FIELD, 2), (24, 2)]);
        push(&mut bytes, &[(entry.len, 8), (entry.len, 8), (entry.offset, 8)]);
    }
    let len = (written + bytes.len()) as u64;
    bytes.extend_from_slice(END64);
    push(&mut bytes, &[(END64_LEN as u64 - 12, 8), (MADE_ON_UNIX | VERSION, 2), (VERSION, 2)]);
    push(&mut bytes, &[(0, 8), (count, 8), (count, 8), (len, 8), (offset, 8)]);
    bytes.extend_from_slice(LOCATOR);
    push(&mut bytes, &[(0, 4), (offset + len, 8), (1, 4)]);
    bytes.extend_from_slice(END);
    let count = count.min(u16::MAX.into());
    push(&mut bytes, &[(0, 4), (count, 2), (count, 2)]);
    push(&mut bytes, &[(len.min(SEE_ZIP64), 4), (offset.min(SEE_ZIP64), 4), (0, 2)]);
    write(&bytes)
}

/// The `len` bytes from `offset` on, which must lie before `end`.
fn span(offset: u64, len: u64, end: u64) -> Result<Range<u64>> {
    match offset.checked_add(len) {
        Some(stop) if stop <= end => Ok(offset..stop),
        _ => Err(damaged("a record lies past its end")),
    }
}

fn read(file: &File, offset: u64, len: u64, end: u64) -> Result<Scratch> {
    span(offset, len, end)?;
    let mut bytes = Scratch::new(len as usize)?;
    file.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
}

/// Reads a range of a file without moving its cursor, which other threads share.
struct Section<'a> {
    file: &'a File,
    range: Range<u64>,
}

impl Section<'_> {
    fn buffered(self) -> BufReader<Self> {
        BufReader::with_capacity(PIECE.min((self.range.end - self.range.start) as usize), self)
    }
}

impl Read for Section<'_> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        let len = target.len().min((self.range.end - self.range.start) as usize);
        self.file.read_exact_at(&mut target[..len], self.range.start)?;
        self.range.start += len as u64;
        Ok(len)
    }
}

/// The CRC-32 of the bytes from `offset` to `end`.
pub fn checksum(file: &File, offset: u64, end: u64) -> Result<u32> {
    let range = span(offset, end.saturating_sub(offset), end)?;
    let mut digest = Digest::new(CrcAlgorithm::Crc32IsoHdlc);
    io::copy(&mut Section { file, range }.buffered(), &mut digest)?;
    Ok(digest.finalize() as u32)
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
    let mut records = Section { file, range: span(offset, len, end)? }.buffered();
    let unreadable = || damaged("its directory is unreadable");
    let mut listing = Listing::default();
    let mut variable = Vec::new();
    while !records.fill_buf()?.is_empty() {
        let mut fill = |bytes: &mut [u8]| match records.read_exact(bytes) {
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Err(unreadable()),
            read => Ok(read?),
        };
        let mut fixed = [0; CENTRAL_LEN];
        fill(&mut fixed)?;
        let [name_len, extra_len, comment_len] =
            [28, 30, 32].map(|at| number(&fixed, at, 2) as usize);
        variable.resize(name_len + extra_len + comment_len, 0);
        fill(&mut variable)?;
        let entry = central(&fixed, &variable[name_len..][..extra_len]).ok_or_else(unreadable)?;
        let name = String::from_utf8_lossy(&variable[..name_len]).replace('\\', "/");
        let name = name.strip_prefix("./").unwrap_or(&name);
        if is_plain(name) {
            listing.push(name, entry);
        }
    }
    Ok(listing.sort())
}

/// The entry that a record of the directory describes, from its fixed part and its extra fields.
fn central(fixed: &[u8], mut extra: &[u8]) -> Option<Entry> {
    if !fixed.starts_with(CENTRAL) {
        return None;
    }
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
    Some(Entry { offset, stored_len, len, crc32, method, is_encrypted: fixed[8] & 1 == 1 })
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
