//! A backend in one zip file.
//!
//! Committed bytes never change. A commit appends entries and a new directory, and then records the
//! new length in a header at the start of the file, so readers need no lock. If the header is torn,
//! the commit that it was to record is complete at the end of the file, where any zip is read from.

mod directory;
mod records;

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use crc_fast::{CrcAlgorithm, Digest, crc32_iso_hdlc};
use nthdim_core::{Result, bail, parallel};

use self::directory::{Directory, Entry, Listing};
pub use self::records::number;
use self::records::{DEFLATED, STORED, damaged};
use super::draft::{self, Draft};
use super::fault::{self, step};
use super::lock::Lock;
use super::{Backend, Blob, Changes, EntryValue, Snapshot, Writer, hold};
use crate::array::stamp::digest;
use crate::ffi;
use crate::zarr::codec;

/// The header is an entry that the directory does not list.
const HEADER_NAME: &str = ".nthdim";
const MARK_LEN: usize = 24;
/// A file is compacted when its dead bytes outnumber both its live ones and this.
const TOLERATED_WASTE: u64 = 64 << 10;

/// What the header records of a commit: where its directory lies, and the checksum of that.
#[derive(Clone, Copy, PartialEq)]
struct Mark {
    tail: u64,
    end: u64,
    crc32: u32,
}

impl Mark {
    fn header(self) -> Vec<u8> {
        let mut mark = Vec::new();
        records::push(&mut mark, &[(self.tail, 8), (self.end, 8), (self.crc32.into(), 4)]);
        mark.extend(crc32_iso_hdlc(&mark).to_le_bytes());
        [records::local_header(HEADER_NAME, MARK_LEN as u64, crc32_iso_hdlc(&mark)), mark].concat()
    }

    fn header_len() -> u64 {
        records::local_header_len(HEADER_NAME) + MARK_LEN as u64
    }

    fn read(file: &File) -> Option<Self> {
        let mut header = vec![0; Self::header_len() as usize];
        file.read_exact_at(&mut header, 0).ok()?;
        let field = |at, len| number(&header, header.len() - MARK_LEN + at, len);
        let mark = Self { tail: field(0, 8), end: field(8, 8), crc32: field(16, 4) as u32 };
        (mark.header() == header).then_some(mark)
    }
}

/// What tells one commit from another.
#[derive(Clone, Copy, PartialEq)]
enum Stamp {
    Marked {
        inode: u64,
        mark: Mark,
    },
    /// The file was last written by another program.
    Unmarked {
        inode: u64,
        len: u64,
        changed: (i64, i64),
    },
}

/// The directory that was last read or written.
type CachedDirectory = Arc<Mutex<Option<(Stamp, Arc<Directory>)>>>;

pub struct Zip {
    path: PathBuf,
    known: CachedDirectory,
}

#[derive(Clone)]
struct Contents {
    file: Arc<File>,
    directory: Arc<Directory>,
    end: u64,
    /// Whether the file has our header, so that a commit can append to it.
    is_marked: bool,
}

impl Zip {
    pub fn new(path: PathBuf) -> Self {
        Self { path, known: Arc::default() }
    }

    fn contents(&self, file: Arc<File>) -> Result<Contents> {
        loop {
            let mark = Mark::read(&file);
            let contents = self.contents_at(&file, mark);
            // The header may have been read while a writer was changing it.
            if mark.is_some() || Mark::read(&file).is_none() {
                return contents;
            }
        }
    }

    fn contents_at(&self, file: &Arc<File>, mut mark: Option<Mark>) -> Result<Contents> {
        let metadata = file.metadata()?;
        let inode = metadata.ino();
        let changed = (metadata.ctime(), metadata.ctime_nsec());
        let unmarked = Stamp::Unmarked { inode, len: metadata.len(), changed };
        let stamp =
            |mark: Option<Mark>| mark.map_or(unmarked, |mark| Stamp::Marked { inode, mark });
        let end = |mark: Option<Mark>| mark.map_or(metadata.len(), |mark| mark.end);
        if end(mark) > metadata.len() {
            return Err(damaged("it is truncated"));
        }
        // Another program that adds an entry overwrites our directory, and the file grows.
        let known = |mark| hold(&self.known).clone().filter(|known| known.0 == stamp(mark));
        if let Some(Mark { tail, end, crc32 }) = mark
            && (end < metadata.len() || known(mark).is_none())
            && crc32 != records::checksum(file, tail, end)?
        {
            if end == metadata.len() {
                return Err(damaged("the checksum of its directory does not match"));
            }
            mark = None;
        }
        let directory = match known(mark) {
            Some((_, directory)) => directory,
            None => Arc::new(records::directory(file, end(mark))?),
        };
        *hold(&self.known) = Some((stamp(mark), directory.clone()));
        Ok(Contents { file: file.clone(), directory, end: end(mark), is_marked: mark.is_some() })
    }
}

impl Backend for Zip {
    fn read(&self) -> Result<Box<dyn Snapshot>> {
        Ok(Box::new(self.contents(File::open(&self.path)?.into())?))
    }

    fn write(&self) -> Result<Box<dyn Writer>> {
        let lock = Lock::current(&self.path)?;
        draft::clear_abandoned(&self.path);
        let old = lock.as_ref().map(|lock| self.contents(lock.file.clone())).transpose()?;
        let (draft, log) = match &old {
            Some(old) if old.is_marked => (None, Log::new(old.file.clone(), old.end)),
            _ => Log::draft(&self.path).map(|(draft, log)| (Some(draft), log))?,
        };
        let (kept, draft) = (AtomicU64::new(log.end()), Mutex::new(draft));
        let (path, known) = (self.path.clone(), self.known.clone());
        let writer = ZipWriter { path, known, old, log, kept, draft, lock };
        writer.truncate_uncommitted()?;
        Ok(Box::new(writer))
    }

    fn is_abandoned(&self) -> bool {
        File::open(&self.path).is_ok_and(|file| {
            let (mark, len) = (Mark::read(&file), file.metadata().map_or(0, |m| m.len()));
            mark.is_some_and(|mark| mark.end < len) && file.try_lock().is_ok()
        })
    }
}

impl Snapshot for Contents {
    fn version(&self, key: &str) -> Result<Option<u64>> {
        Ok(self.directory.get(key).map(|entry| digest((entry.crc32, entry.len as usize))))
    }

    fn get(&self, key: &str) -> Result<Option<Blob>> {
        let Some(entry) = self.directory.get(key) else { return Ok(None) };
        let open = || {
            let (file, len) = (self.file.clone(), entry.stored_len as usize);
            let start = records::data_offset(&file, &entry, self.end)?;
            match entry.method {
                STORED => Ok(Blob::File { file, start, len, crc32: Some(entry.crc32) }),
                DEFLATED => Blob::File { file, start, len, crc32: None }.with_all(|bytes| {
                    let limit = codec::MAX_ENCODED.min(entry.len as usize);
                    let bytes = codec::drain(flate2::bufread::DeflateDecoder::new(bytes), limit)?;
                    if crc32_iso_hdlc(&bytes) != entry.crc32 {
                        return Err(damaged("a checksum does not match"));
                    }
                    Ok(Blob::from(bytes.to_vec()))
                }),
                method => bail!(Value, "zip compression method {method} is not supported"),
            }
        };
        open().map(Some).map_err(|error| error.within(key))
    }

    fn keys(&self, prefix: &str) -> Result<Vec<String>> {
        Ok(self.directory.under(prefix).map(|(key, _)| key.to_owned()).collect())
    }
}

/// The end of a zip file, to which a commit appends its entries and its directory.
struct Log {
    file: Arc<File>,
    end: AtomicU64,
}

impl Log {
    fn new(file: Arc<File>, end: u64) -> Self {
        Self { file, end: AtomicU64::new(end) }
    }

    fn draft(path: &Path) -> Result<(Draft, Self)> {
        let draft = Draft::new(path)?;
        let log = Self::new(draft.as_file().try_clone()?.into(), Mark::header_len());
        Ok((draft, log))
    }

    fn end(&self) -> u64 {
        self.end.load(Ordering::Relaxed)
    }

    fn append(&self, key: &str, parts: &[&[u8]]) -> Result<Blob> {
        if key.len() > usize::from(u16::MAX) {
            bail!(Value, "a name of {} bytes does not fit in a zip file", key.len());
        }
        let mut digest = Digest::new(CrcAlgorithm::Crc32IsoHdlc);
        parts.iter().for_each(|part| digest.update(part));
        let (crc32, len) = (digest.finalize() as u32, parts.iter().map(|part| part.len()).sum());
        let header = records::local_header(key, len as u64, crc32);
        let offset = self.end.fetch_add((header.len() + len) as u64, Ordering::Relaxed);
        let mut at = offset;
        for part in [&header[..]].iter().chain(parts) {
            step()?;
            self.file.write_all_at(part, at)?;
            at += part.len() as u64;
        }
        ffi::start_writeback(&self.file, offset, at - offset);
        let start = offset + header.len() as u64;
        Ok(Blob::File { file: self.file.clone(), start, len, crc32: Some(crc32) })
    }

    /// The entry for a value, which is copied here unless it was staged here under this name.
    fn entry(&self, key: &str, value: &EntryValue, committed: &dyn Snapshot) -> Result<Entry> {
        if let EntryValue::Held(name, Blob::File { file, start, len, crc32: Some(crc32) }) = value
            && name == key
            && Arc::ptr_eq(file, &self.file)
        {
            let (offset, len, crc32) =
                (start - records::local_header_len(key), *len as u64, *crc32);
            let is_encrypted = false;
            return Ok(Entry { offset, stored_len: len, len, crc32, method: STORED, is_encrypted });
        }
        parallel::check_interrupt()?;
        let copy = value.open(committed)?.with_all(|bytes| self.append(key, &[bytes]));
        let copy = copy.map_err(|error| error.within(key))?;
        self.entry(key, &EntryValue::Held(key.to_owned(), copy), committed)
    }

    /// Ends the file with `directory`.
    fn close(&self, directory: &Directory) -> Result<Mark> {
        let tail = self.end();
        let mut digest = Digest::new(CrcAlgorithm::Crc32IsoHdlc);
        records::write_tail(directory, tail, |bytes| {
            digest.update(bytes);
            let offset = self.end.fetch_add(bytes.len() as u64, Ordering::Relaxed);
            step()?;
            Ok(self.file.write_all_at(bytes, offset)?)
        })?;
        Ok(Mark { tail, end: self.end(), crc32: digest.finalize() as u32 })
    }

    fn record(&self, mark: Mark) -> Result<()> {
        step()?;
        Ok(self.file.write_all_at(&mark.header(), 0)?)
    }

    fn sync(&self) -> Result<()> {
        Ok(fault::sync(&self.file)?)
    }
}

struct ZipWriter {
    path: PathBuf,
    known: CachedDirectory,
    old: Option<Contents>,
    log: Log,
    /// The length that the log has if nothing more is committed.
    kept: AtomicU64,
    /// The file of the log, if that is to replace the zip instead of extending it.
    draft: Mutex<Option<Draft>>,
    lock: Option<Lock>,
}

impl ZipWriter {
    /// Drops what was appended and never committed.
    fn truncate_uncommitted(&self) -> Result<()> {
        let kept = self.kept.load(Ordering::Relaxed);
        if self.old.as_ref().is_some_and(|old| old.is_marked)
            && self.log.file.metadata()?.len() > kept
        {
            step()?;
            self.log.file.set_len(kept)?;
        }
        Ok(())
    }

    fn old_entries(&self) -> impl Iterator<Item = (&str, &Entry)> {
        self.old.iter().flat_map(|old| old.directory.iter())
    }

    /// The directory after these changes, whose entries are all in `log` once this returns.
    fn changed_directory(&self, changes: &Changes, log: &Log) -> Result<Directory> {
        let has_old_entries =
            self.old.as_ref().is_some_and(|old| Arc::ptr_eq(&old.file, &log.file));
        let mut listing = Listing::default();
        for (key, entry) in self.old_entries().filter(|(key, _)| !changes.edits.contains_key(*key))
        {
            let copy = || log.entry(key, &EntryValue::Committed(key.to_owned()), self);
            listing.push(key, if has_old_entries { *entry } else { copy()? });
        }
        for (key, value) in &changes.edits {
            if let Some(value) = value {
                listing.push(key, log.entry(key, value, self)?);
            }
        }
        Ok(listing.sort())
    }

    /// Replaces the file by `draft`, holding its old entries after these changes.
    fn rewrite(&self, changes: &Changes, draft: Draft, log: &Log) -> Result<()> {
        let directory = self.changed_directory(changes, log)?;
        log.record(log.close(&directory)?)?;
        draft.publish(self.old.is_some())
    }

    fn extend(&self, changes: &Changes) -> Result<()> {
        let directory = self.changed_directory(changes, &self.log)?;
        let mark = self.log.close(&directory)?;
        self.log.sync()?;
        self.log.record(mark)?;
        self.kept.store(mark.end, Ordering::Relaxed);
        *hold(&self.known) = Some((
            Stamp::Marked { inode: self.log.file.metadata()?.ino(), mark },
            directory.into(),
        ));
        self.log.sync().map_err(super::unfinished)
    }

    /// Whether the file would be more than half dead if it were extended by these changes.
    fn is_wasteful(&self, changes: &Changes) -> bool {
        let with_headers = |key: &str, len: u64| len + 2 * records::local_header_len(key) + 24;
        let unchanged = self.old_entries().filter(|(key, _)| !changes.edits.contains_key(*key));
        let mut live: u64 = unchanged.map(|(key, entry)| with_headers(key, entry.len)).sum();
        let old_len = |key| {
            self.old.as_ref().and_then(|old| old.directory.get(key)).map_or(0, |entry| entry.len)
        };
        let mut end = self.log.end();
        for (key, value) in &changes.edits {
            let (len, is_copied) = match value {
                Some(EntryValue::Committed(from)) => (old_len(from), true),
                Some(EntryValue::Held(name, blob)) => (blob.len() as u64, name != key),
                _ => continue,
            };
            live += with_headers(key, len);
            end += if is_copied { len } else { 0 };
        }
        end.saturating_sub(live) > live.max(TOLERATED_WASTE)
    }
}

impl Snapshot for ZipWriter {
    fn version(&self, key: &str) -> Result<Option<u64>> {
        self.old.as_ref().map_or(Ok(None), |old| old.version(key))
    }

    fn get(&self, key: &str) -> Result<Option<Blob>> {
        self.old.as_ref().map_or(Ok(None), |old| old.get(key))
    }

    fn keys(&self, prefix: &str) -> Result<Vec<String>> {
        self.old.as_ref().map_or(Ok(Vec::new()), |old| old.keys(prefix))
    }
}

impl Writer for ZipWriter {
    fn stage(&self, key: &str, parts: &[&[u8]]) -> Result<EntryValue> {
        Ok(EntryValue::Held(key.to_owned(), self.log.append(key, parts)?))
    }

    fn commit(&self, changes: Changes) -> Result<()> {
        if let Some(draft) = hold(&self.draft).take() {
            return self.rewrite(&changes, draft, &self.log);
        }
        if self.is_wasteful(&changes) {
            match Log::draft(&self.path) {
                Ok((draft, log)) => return self.rewrite(&changes, draft, &log),
                // A file in a folder that is not ours can still be extended.
                Err(error) if error.kind() == nthdim_core::ErrorKind::Permission => {}
                Err(error) => return Err(error),
            }
        }
        self.extend(&changes)
    }
}

impl Drop for ZipWriter {
    fn drop(&mut self) {
        if self.lock.as_ref().is_some_and(Lock::is_ours) {
            let _ = self.truncate_uncommitted();
        }
    }
}
