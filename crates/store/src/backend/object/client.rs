//! Requests. They run on a few threads of their own, so that many can wait at once, while the
//! threads that ask for them block and look out for Ctrl-C.

use std::num::NonZero;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError};
use futures_util::{StreamExt, TryStreamExt, stream};
use lru::LruCache;
use nthdim_core::{Error, Result, bail, error, parallel};
use object_store::path::Path;
use object_store::{
    Attribute, GetOptions, GetRange, GetResult, ObjectMeta, ObjectStore, PutMode, PutOptions,
    UpdateVersion,
};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;
use tokio::task::{JoinHandle, JoinSet};

use super::config::{Config, Service};
use super::transport::{Limit, Payload};
use crate::backend::hold;
use crate::zarr::codec;

/// The most requests, and the most bytes, that one read has in flight or waiting to be decoded.
const MOST_REQUESTS: usize = 64;
const MOST_BYTES: usize = 64 << 20;
const POLL_EVERY: Duration = Duration::from_millis(50);
const MOST_THREADS: usize = 8;
const KEPT_CLIENTS: NonZero<usize> = NonZero::new(16).unwrap();

/// The threads and the connections of one process.
struct Process {
    id: u32,
    runtime: Runtime,
    clients: Mutex<LruCache<Arc<Config>, Arc<dyn ObjectStore>>>,
}

/// A forked child has none of its parent's threads and must not touch its sockets, so it finds its
/// own without a lock, and drops nothing.
fn process() -> Result<&'static Process> {
    static PROCESSES: boxcar::Vec<Process> = boxcar::Vec::new();
    let id = std::process::id();
    if let Some((_, process)) = PROCESSES.iter().last().filter(|(_, last)| last.id == id) {
        return Ok(process);
    }
    let runtime = Builder::new_multi_thread()
        .worker_threads(std::thread::available_parallelism()?.get().min(MOST_THREADS))
        .thread_name("nthdim-net")
        .enable_all()
        .build()?;
    let clients = Mutex::new(LruCache::new(KEPT_CLIENTS));
    Ok(&PROCESSES[PROCESSES.push(Process { id, runtime, clients })])
}

/// Work under way. Dropping this cancels it.
pub struct Task<T> {
    results: Receiver<T>,
    handle: Option<JoinHandle<()>>,
}

impl<T> Task<T> {
    /// Waits for its next result.
    pub fn next(&self) -> Result<T> {
        loop {
            match self.results.recv_timeout(POLL_EVERY) {
                Ok(result) => return Ok(result),
                Err(RecvTimeoutError::Timeout) => parallel::check_interrupt()?,
                Err(RecvTimeoutError::Disconnected) => bail!(Io, "the request could not be made"),
            }
        }
    }

    pub fn is_finished(&self) -> bool {
        !self.results.is_empty()
    }

    /// Waits for it at most this long, and then lets it go on alone.
    pub fn leave_after(mut self, patience: Duration) {
        self.handle = None;
        let _ = self.results.recv_timeout(patience);
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.handle.iter().for_each(JoinHandle::abort);
    }
}

/// The bytes of an object that are wanted.
#[derive(Clone)]
pub enum ByteRange {
    All,
    Between(Range<usize>),
    Last(usize),
}

pub struct Request {
    pub key: String,
    pub span: ByteRange,
    /// About how many bytes will come.
    pub expected: usize,
    /// More than this is damage.
    pub limit: usize,
}

/// A part of an object. From a server that knows no ranges it is the whole.
pub struct Fetched {
    pub bytes: Vec<u8>,
    pub start: usize,
    /// The length of the whole object.
    pub len: usize,
    /// Differs between any two contents of the key, if the server gives one.
    pub tag: UpdateVersion,
    /// When it was written, in seconds.
    pub written: i64,
}

/// The objects below one root. It must not be kept across a `fork`.
#[derive(Clone)]
pub struct Client {
    config: Arc<Config>,
    root: Arc<str>,
    store: Arc<dyn ObjectStore>,
    runtime: &'static Runtime,
}

impl Client {
    pub fn new(config: &Arc<Config>, root: &Arc<str>) -> Result<Self> {
        let Process { runtime, clients, .. } = process()?;
        let store = hold(clients).try_get_or_insert(config.clone(), || config.connect())?.clone();
        Ok(Self { config: config.clone(), root: root.clone(), store, runtime })
    }

    pub fn is_web(&self) -> bool {
        self.config.service == Service::Web
    }

    fn path(&self, key: &str) -> Result<Path> {
        Path::parse(format!("{}{key}", self.root))
            .map_err(|_| error!(Value, "{key:?} cannot name an object here"))
    }

    /// Starts `work`, which gives one result.
    pub fn start<T, F>(&self, work: impl FnOnce(Self) -> F) -> Task<T>
    where
        T: Send + 'static,
        F: Future<Output = T> + Send + 'static,
    {
        let ((sender, results), work) = (crossbeam_channel::bounded(1), work(self.clone()));
        let handle = self.runtime.spawn(async move { drop(sender.send(work.await)) });
        Task { results, handle: Some(handle) }
    }

    pub fn wait<T, F>(&self, work: impl FnOnce(Self) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        self.start(work).next()?
    }

    /// Makes the requests, many at once, and gives each one's position and answer to `consume` on
    /// any of our threads, as they come.
    pub fn fetch(
        &self,
        requests: Vec<Request>,
        consume: &(dyn Fn(usize, Result<Option<Fetched>>) -> Result<()> + Sync),
    ) -> Result<()> {
        let (count, client) = (requests.len(), self.clone());
        let (sender, results) = crossbeam_channel::unbounded();
        let handle = self.runtime.spawn(async move {
            let (room, mut running) = (Arc::new(Semaphore::new(MOST_BYTES)), JoinSet::new());
            for (nth, request) in requests.into_iter().enumerate() {
                // A request takes at most half of the room, so that one answer can come while
                // another is decoded.
                let share = request.expected.clamp(MOST_BYTES / MOST_REQUESTS, MOST_BYTES / 2);
                let share = room.clone().acquire_many_owned(share as u32).await;
                let (client, sender) = (client.clone(), sender.clone());
                running.spawn(async move {
                    drop(sender.send((nth, client.get(&request).await, share)));
                });
                while running.try_join_next().is_some() {}
            }
            while running.join_next().await.is_some() {}
        });
        let task = Task { results, handle: Some(handle) };
        parallel::for_each(0..count, |_| {
            let (nth, answer, _share) = task.next()?;
            consume(nth, answer)
        })
    }

    /// `None` only if the server says that there is no such object.
    pub async fn get(&self, request: &Request) -> Result<Option<Fetched>> {
        let (key, limit) = (&request.key, request.limit);
        let path = self.path(key)?;
        let range = match &request.span {
            ByteRange::All => None,
            ByteRange::Between(range) => {
                Some(GetRange::Bounded(range.start as u64..range.end as u64))
            }
            ByteRange::Last(len) => Some(GetRange::Suffix(*len as u64)),
        };
        let is_partial = range.is_some();
        let ask = |range| {
            let mut options = GetOptions { range, ..GetOptions::default() };
            options.extensions.insert(Limit(limit));
            self.store.get_opts(&path, options)
        };
        let answer = match ask(range).await {
            Err(object_store::Error::NotSupported { .. }) => ask(None).await,
            // A range of the compressed bytes is of no use.
            Ok(answer) if is_partial && self.coding(&answer).is_some() => ask(None).await,
            answer => answer,
        };
        let answer = match answer {
            Err(cause) if status(&cause).is_some_and(|s| s.starts_with("404")) => {
                return match code(&cause).as_deref() {
                    Some("NoSuchBucket") => Err(self.explain(key, cause)),
                    _ => Ok(None),
                };
            }
            answer => answer.map_err(|cause| self.explain(key, cause))?,
        };
        let coding = self.coding(&answer);
        let (start, end) = (answer.range.start as usize, answer.range.end as usize);
        let ObjectMeta { size, e_tag, version, last_modified, .. } = answer.meta.clone();
        let mut len = size as usize;
        let tag = UpdateVersion { e_tag, version };
        if end - start > limit {
            bail!(Io, "{key} is damaged: it is longer than the {limit} bytes that it can be");
        }
        let (mut bytes, mut body) = (Vec::new(), answer.into_stream());
        let reserved = bytes.try_reserve_exact(end - start);
        reserved.map_err(|_| error!(Memory, "cannot allocate {} bytes", end - start))?;
        while bytes.len() <= end - start
            && let Some(frame) = body.next().await
        {
            bytes.extend_from_slice(&frame.map_err(|cause| self.explain(key, cause))?);
        }
        if bytes.len() != end - start {
            bail!(Io, "{key}: the server sent {} bytes instead of {}", bytes.len(), end - start);
        }
        if let Some(coding) = coding {
            bytes = decompress(&bytes, &coding, limit).map_err(|error| error.within(key))?;
            len = bytes.len();
        }
        Ok(Some(Fetched { bytes, start, len, tag, written: last_modified.timestamp() }))
    }

    /// How a web server has compressed its answer. A bucket sends the bytes that it was given,
    /// whatever they are labelled as.
    fn coding(&self, answer: &GetResult) -> Option<String> {
        let coding = answer.attributes.get(&Attribute::ContentEncoding)?.to_ascii_lowercase();
        (self.is_web() && !matches!(&*coding, "" | "identity")).then_some(coding)
    }

    /// Fails with [`nthdim_core::ErrorKind::Exists`] if the condition of `mode` does not hold.
    pub async fn put(&self, key: &str, payload: Payload, mode: PutMode) -> Result<()> {
        let mut options = PutOptions::from(mode);
        options.extensions.insert(payload.clone());
        let put = self.store.put_opts(&self.path(key)?, payload.0, options).await;
        put.map(drop).map_err(|cause| self.explain(key, cause))
    }

    pub async fn delete(&self, keys: Vec<String>) -> Result<()> {
        let paths = keys.iter().map(|key| self.path(key)).collect::<Result<Vec<_>>>()?;
        let mut results = self.store.delete_stream(stream::iter(paths).map(Ok).boxed());
        while let Some(result) = results.next().await {
            match result {
                Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                Err(cause) => return Err(self.explain("deleting", cause)),
            }
        }
        Ok(())
    }

    /// The key and the length of every object below `prefix`.
    pub async fn list(&self, prefix: &str) -> Result<Vec<(String, u64)>> {
        let entries = self.store.list(Some(&self.path(prefix)?)).try_filter_map(async |object| {
            let key = object.location.as_ref().strip_prefix(&*self.root);
            Ok(key.filter(|key| key.starts_with(prefix)).map(|key| (key.into(), object.size)))
        });
        entries.try_collect().await.map_err(|cause| self.explain("listing", cause))
    }

    /// Whether there is no object at all.
    pub async fn is_empty(&self) -> Result<bool> {
        let first = self.store.list(Some(&self.path("")?)).try_next().await;
        Ok(first.map_err(|cause| self.explain("listing", cause))?.is_none())
    }

    /// The names that follow `prefix` and have objects below them.
    pub async fn folders(&self, prefix: &str) -> Result<Vec<String>> {
        let found = self.store.list_with_delimiter(Some(&self.path(prefix)?)).await;
        let found = found.map_err(|cause| self.explain("listing", cause))?.common_prefixes;
        Ok(found.iter().filter_map(|path| path.filename().map(String::from)).collect())
    }

    /// Tells a failure in our own words. The library's hold the whole URL, and a server's may
    /// repeat the credentials.
    fn explain(&self, what: &str, cause: object_store::Error) -> Error {
        use object_store::Error as Cause;
        let reason = match (status(&cause), code(&cause)) {
            (Some(status), Some(code)) => format!("the server answered {status} ({code})"),
            (Some(status), None) => format!("the server answered {status}"),
            (None, _) => format!("the request failed: {}", root_of(&cause)),
        };
        let reason = format!("{what}: {}", self.config.scrub(&reason));
        match cause {
            Cause::AlreadyExists { .. } | Cause::Precondition { .. } => error!(Exists, "{reason}"),
            _ if reason.contains("answered 401") || reason.contains("answered 403") => {
                let hint = match self.config.is_anonymous() {
                    true => "; no credentials were sent",
                    false => "",
                };
                error!(Permission, "{reason}{hint}")
            }
            _ if reason.contains("NoSuchBucket") => error!(NotFound, "{reason}"),
            _ if reason.contains("redirect") && self.config.service == Service::S3 => {
                error!(Io, "{what}: the bucket is in another region; set the storage option region")
            }
            _ => error!(Io, "{reason}"),
        }
    }
}

fn decompress(bytes: &[u8], coding: &str, limit: usize) -> Result<Vec<u8>> {
    let decoded = match coding {
        "gzip" | "x-gzip" => codec::drain(flate2::bufread::MultiGzDecoder::new(bytes), limit)?,
        "deflate" => codec::drain(flate2::bufread::ZlibDecoder::new(bytes), limit)?,
        "zstd" => codec::drain(zstd::Decoder::with_buffer(bytes)?, limit)?,
        _ => bail!(Io, "the server sent it in the content encoding {coding:?}, which is not read"),
    };
    Ok(decoded.to_vec())
}

fn root_of(mut cause: &(dyn std::error::Error + 'static)) -> String {
    while let Some(deeper) = cause.source() {
        cause = deeper;
    }
    cause.to_string()
}

/// Such as `403 Forbidden`. The library offers it only as text.
fn status(cause: &object_store::Error) -> Option<String> {
    Some(root_of(cause).split_once("status code: ")?.1.split(':').next()?.into())
}

/// The name that S3 and its like give an error.
fn code(cause: &object_store::Error) -> Option<String> {
    let text = root_of(cause);
    let code = text.split_once("<Code>")?.1.split_once("</Code>")?.0;
    code.chars().all(|c| c.is_ascii_alphabetic()).then(|| code.into())
}
