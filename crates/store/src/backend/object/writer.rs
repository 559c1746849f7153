//! The changes that object storage can make all at once, each by writing or deleting one document.
//!
//! - Something new: claim its prefix, upload its chunks to their final keys, and write its metadata
//!   last. No reader finds it before that, and the claim keeps a second writer's chunks out.
//! - New attributes: replace the metadata, on condition that nobody else has.
//! - A removal: delete the metadata first.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use nthdim_core::{Error, ErrorKind, Result, bail, error};
use object_store::PutMode;

use super::client::Task;
use super::transport::Payload;
use super::{Client, DOCUMENTS, Remote, fetch_document, split};
use crate::backend::{Blob, Changes, EntryValue, Snapshot, Writer, hold, lock, unfinished};
use crate::zarr::consolidate::ancestors;
use crate::zarr::meta::{V3, is_document};

/// The name of the object that says that a save below its prefix is under way.
pub const CLAIM: &str = ".nthdim-saving";
const MOST_UPLOADS: usize = 32;
const MOST_BYTES: usize = 32 << 20;
/// How long a save that failed may take to delete what it uploaded, and how much of that it waits.
const CLEARING: Duration = Duration::from_secs(60);
const WAIT_FOR_CLEARING: Duration = Duration::from_millis(700);

fn not_atomic() -> Error {
    error!(
        Value,
        "object storage cannot make this change all at once, so an array there is never edited or \
         replaced; save the result under another name"
    )
}

fn claimed_by_another() -> Error {
    error!(
        Exists,
        "another save to it is under way; if that has died, nthdim.remove clears what it left"
    )
}

pub struct Upload {
    remote: Remote,
    process: u32,
    /// The contents of this writer's claims, by which it knows them from another's.
    token: String,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The prefixes that this writer has claimed.
    claims: Vec<String>,
    /// The chunks that have been uploaded, or are on their way.
    chunks: BTreeSet<String>,
    documents: Vec<String>,
    running: VecDeque<(usize, Task<Result<()>>)>,
    /// A failed upload is noticed by whoever comes next, and must still stop the commit.
    failure: Option<Error>,
}

impl Progress {
    /// Waits until at most this many uploads, of at most this many bytes, are under way.
    fn drain(&mut self, count: usize, bytes: usize) -> Result<()> {
        while let Some((_, oldest)) = self.running.front().filter(|_| self.failure.is_none()) {
            let held: usize = self.running.iter().map(|(len, _)| len).sum();
            if self.running.len() <= count && held <= bytes && !oldest.is_finished() {
                break;
            }
            self.failure = oldest.next()?.err();
            self.running.pop_front();
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn owns(&self, key: &str) -> bool {
        self.claims.iter().any(|prefix| key.starts_with(prefix))
    }
}

/// Writes a document on a condition. An attempt whose answer was lost makes its own retry fail
/// that condition, so the document is then looked at.
fn put_if(client: &Client, key: &str, bytes: Vec<u8>, mode: PutMode) -> Result<()> {
    let key = key.to_owned();
    client.wait(|client| async move {
        match client.put(&key, Payload::new(&[&bytes]), mode).await {
            Err(error) if error.kind() == ErrorKind::Exists => {
                let there = fetch_document(&client, "", &key).await?;
                there.filter(|there| *there.bytes == bytes).map(drop).ok_or(error)
            }
            outcome => outcome,
        }
    })
}

fn may_have_landed(failure: &Error) -> bool {
    !matches!(failure.kind(), ErrorKind::Exists | ErrorKind::Permission)
}

fn delete(client: &Client, keys: Vec<String>) -> Result<()> {
    client.wait(|client| async move { client.delete(keys).await })
}

async fn holds_claim(client: &Client, prefix: &str, token: &str) -> Result<bool> {
    let claim = fetch_document(client, prefix, CLAIM).await?;
    Ok(claim.is_some_and(|claim| *claim.bytes == token.as_bytes()))
}

impl Upload {
    pub fn new(remote: Remote) -> Self {
        let token = format!("{:016x}", crate::random());
        Self { remote, process: std::process::id(), token, progress: Mutex::default() }
    }

    /// Locks the progress. Whoever holds it may be waiting for the network, so Ctrl-C can end this wait.
    fn progress(&self) -> Result<MutexGuard<'_, Progress>> {
        let mut held = None;
        lock::wait(|| {
            if self.progress.is_poisoned() {
                bail!(Io, "an upload was cut short");
            }
            held = self.progress.try_lock().ok();
            Ok(held.is_some())
        })?;
        Ok(held.expect("the wait ends when it is held"))
    }

    fn is_array(&self, prefix: &str) -> Result<bool> {
        Ok(crate::zarr::meta::Node::read(&self.remote, prefix)?.is_some_and(|node| node.is_array))
    }

    /// Claims the outermost prefix of `key` at which nothing is yet.
    fn claim(&self, progress: &mut Progress, key: &str) -> Result<()> {
        if progress.owns(key) {
            return Ok(());
        }
        for prefix in ancestors(key) {
            if self.is_array(prefix)? {
                break;
            }
            if !self.remote.node(prefix)?.is_empty() {
                continue;
            }
            // Noted first, since the request may land although we stop waiting for it.
            progress.claims.push(prefix.into());
            let (client, token) = (self.remote.client()?, self.token.clone().into_bytes());
            let claimed = put_if(&client, &format!("{prefix}{CLAIM}"), token, PutMode::Create)
                .map_err(|e| if e.kind() == ErrorKind::Exists { claimed_by_another() } else { e })
                // Another save may have begun and ended since we looked.
                .and_then(|()| match self.remote.objects.look(true).node(prefix)?.is_empty() {
                    true => Ok(()),
                    false => bail!(Exists, "it exists already"),
                });
            progress.failure = claimed.clone().err();
            return claimed;
        }
        Err(not_atomic())
    }

    fn flushed(&self) -> Result<&Remote> {
        self.progress()?.drain(0, 0).map(|()| &self.remote)
    }

    /// Replaces the metadata of an array or a group that exists.
    fn update(&self, client: &Client, key: &str, bytes: Vec<u8>) -> Result<()> {
        let old = self.remote.node(split(key).0)?.get(V3).ok_or_else(not_atomic)?.tag.clone();
        put_if(client, key, bytes, PutMode::Update(old)).map_err(|error| match error.kind() {
            ErrorKind::Exists => error!(Exists, "another writer changed {key}; try again"),
            _ => error,
        })
    }

    fn publish(&self, progress: &mut Progress, plan: CommitPlan) -> Result<()> {
        let client = self.remote.client()?;
        for key in plan.new.keys() {
            self.claim(progress, key)?;
        }
        progress.drain(0, 0)?;
        for prefix in progress.claims.clone() {
            let token = self.token.clone();
            if !client.wait(|client| async move { holds_claim(&client, &prefix, &token).await })? {
                bail!(Io, "it was removed while it was being saved");
            }
        }
        // What a nested transaction uploaded and then undid.
        delete(&client, progress.chunks.difference(&plan.chunks).cloned().collect())?;

        let mut new = Vec::from_iter(plan.new);
        new.sort_by_key(|(key, _)| std::cmp::Reverse(key.matches('/').count()));
        for (key, bytes) in new {
            progress.documents.push(key.clone());
            if let Err(error) = put_if(&client, &key, bytes, PutMode::Create) {
                // The metadata may still arrive, so its chunks have to stay. If it never does, the
                // claim that is left marks the save as unfinished.
                if may_have_landed(&error) {
                    *progress = Progress::default();
                }
                return Err(error);
            }
        }
        for (nth, (key, bytes)) in plan.changed.into_iter().enumerate() {
            if let Err(error) = self.update(&client, &key, bytes) {
                // Unless it is certain that no group lists the new members, they have to stay.
                if nth > 0 || may_have_landed(&error) {
                    (progress.documents, progress.chunks) = Default::default();
                }
                return Err(error);
            }
        }
        let claims = std::mem::take(progress).claims;
        let (documents, mut rest): (Vec<_>, Vec<_>) =
            plan.deleted.into_iter().partition(|key| is_document(key));
        delete(&client, documents)?;
        rest.extend(claims.iter().map(|prefix| format!("{prefix}{CLAIM}")));
        delete(&client, rest).map_err(unfinished)
    }
}

/// The edits of a commit, by kind.
#[derive(Default)]
struct CommitPlan {
    chunks: BTreeSet<String>,
    new: BTreeMap<String, Vec<u8>>,
    changed: BTreeMap<String, Vec<u8>>,
    deleted: Vec<String>,
}

impl CommitPlan {
    /// Whether readers see it happen at one moment. Groups that follow their members do not count.
    fn is_atomic(&self) -> bool {
        let removed: Vec<_> = self.deleted.iter().filter(|key| is_document(key)).collect();
        let below = |document: &str, key: &str| key.starts_with(split(document).0);
        let members = || self.new.keys().chain(removed.iter().copied()).chain(self.changed.keys());
        let follows = |key: &&String| members().any(|member| member != *key && below(key, member));
        let edited = self.changed.keys().filter(|key| !follows(key)).count();
        self.deleted.iter().all(|key| removed.iter().any(|document| below(document, key)))
            && usize::from(!self.new.is_empty()) + removed.len() + edited <= 1
    }
}

impl Snapshot for Upload {
    fn get(&self, key: &str) -> Result<Option<Blob>> {
        if DOCUMENTS.contains(&split(key).1) {
            return if self.progress()?.owns(key) { Ok(None) } else { self.remote.get(key) };
        }
        if self.progress()?.chunks.contains(key) {
            return self.flushed()?.get(key);
        }
        for prefix in ancestors(key) {
            if self.is_array(prefix)? {
                return self.remote.get(key);
            }
            if self.remote.node(prefix)?.is_empty() {
                break;
            }
        }
        Ok(None)
    }

    fn generation(&self, prefix: &str) -> Result<u64> {
        self.remote.generation(prefix)
    }

    fn keys(&self, prefix: &str) -> Result<Vec<String>> {
        if self.progress()?.owns(prefix) {
            return Ok(Vec::new());
        }
        let keys = self.remote.keys(prefix)?;
        if keys.contains(&format!("{prefix}{CLAIM}")) && self.remote.node(prefix)?.is_empty() {
            return Err(claimed_by_another());
        }
        Ok(keys)
    }

    fn folders(&self, prefix: &str) -> Result<BTreeSet<String>> {
        // What is not a group yet has no members, whatever lies below it.
        if self.remote.node(prefix)?.is_empty() {
            return Ok(BTreeSet::new());
        }
        self.remote.folders(prefix)
    }
}

impl Writer for Upload {
    fn stage(&self, key: &str, parts: &[&[u8]]) -> Result<EntryValue> {
        let payload = Payload::new(parts);
        let len = payload.0.content_length();
        let mut progress = self.progress()?;
        self.claim(&mut progress, key)?;
        progress.drain(MOST_UPLOADS - 1, MOST_BYTES)?;
        if !progress.chunks.insert(key.into()) {
            return Err(not_atomic());
        }
        let target = key.to_owned();
        let upload =
            |client: Client| async move { client.put(&target, payload, PutMode::Overwrite).await };
        progress.running.push_back((len, self.remote.client()?.start(upload)));
        Ok(EntryValue::Committed(key.into()))
    }

    fn commit(&self, changes: Changes) -> Result<()> {
        let mut plan = CommitPlan::default();
        for (key, value) in changes.edits {
            match value {
                None if self.progress()?.owns(&key) => {}
                None => plan.deleted.push(key),
                Some(EntryValue::Committed(from)) if from == key => drop(plan.chunks.insert(key)),
                Some(EntryValue::Held(_, Blob::Memory(bytes, _))) if is_document(&key) => {
                    match self.get(&key)? {
                        None => plan.new.insert(key, bytes.to_vec()),
                        Some(Blob::Memory(old, _)) if old == bytes => None,
                        Some(_) => plan.changed.insert(key, bytes.to_vec()),
                    };
                }
                Some(_) => return Err(not_atomic()),
            }
        }
        if !plan.is_atomic() {
            return Err(not_atomic());
        }
        let touched: Vec<_> = plan.changed.keys().chain(&plan.deleted).cloned().collect();
        let new: Vec<_> = plan.new.keys().map(|key| split(key).0.to_owned()).collect();
        let outcome = self.publish(&mut *self.progress()?, plan);
        let known = &self.remote.objects.known;
        touched.iter().for_each(|key| drop(hold(known).remove(split(key).0)));
        // Refreshing a handle should not wait for the network, so the new metadata is fetched now.
        outcome.and_then(|()| self.remote.objects.look(true).learn(new).map_err(unfinished))
    }
}

impl Drop for Upload {
    /// Deletes what a save that failed has uploaded.
    fn drop(&mut self) {
        let Progress { claims, chunks, mut documents, running, .. } =
            std::mem::take(&mut *hold(&self.progress));
        if self.process != std::process::id() {
            return std::mem::forget(running);
        }
        let Some(client) = self.remote.client().ok().filter(|_| !claims.is_empty()) else { return };
        let token = self.token.clone();
        let clear = |client: Client| async move {
            // An upload that is cut short could still land, after we have deleted its key.
            while !running.iter().all(|(_, upload)| upload.is_finished()) {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            documents.reverse();
            for prefix in claims {
                if holds_claim(&client, &prefix, &token).await? {
                    let ours = |key: &&String| key.starts_with(&prefix);
                    for key in documents.iter().filter(ours) {
                        client.delete(vec![key.clone()]).await?;
                    }
                    client.delete(chunks.iter().filter(ours).cloned().collect()).await?;
                    client.delete(vec![format!("{prefix}{CLAIM}")]).await?;
                }
            }
            Ok::<_, Error>(())
        };
        let bounded = |client| async move { tokio::time::timeout(CLEARING, clear(client)).await };
        client.start(bounded).leave_after(WAIT_FOR_CLEARING);
    }
}

/// Deletes what a save to `prefix` left when it died, and says whether there was such.
pub fn clear_unfinished(remote: &Remote, prefix: &str) -> Result<bool> {
    let claim = format!("{prefix}{CLAIM}");
    if !remote.node(prefix)?.is_empty() || remote.get(&claim)?.is_none() {
        return Ok(false);
    }
    let (client, mut keys) = (remote.client()?, remote.keys(prefix)?);
    keys.retain(|key| *key != claim);
    let (documents, chunks) = keys.into_iter().partition(|key| is_document(key));
    [documents, chunks, vec![claim]].into_iter().try_for_each(|keys| delete(&client, keys))?;
    Ok(true)
}
