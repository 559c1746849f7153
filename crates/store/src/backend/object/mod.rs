//! A backend in object storage, or on a web server.
//!
//! A round trip takes a thousand times as long as a look at a file, so the metadata of an array is
//! fetched once and kept. Each read of chunks asks for it again, alongside, and fails if it changed.

mod client;
mod config;
mod file;
mod transport;
mod writer;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use futures_util::future::join3;
use futures_util::{StreamExt, TryStreamExt, stream};
use nthdim_core::{ErrorKind, Result, bail, error};

pub use self::client::{ByteRange, Client, Fetched, Request};
use self::config::{Config, Service};
pub use self::file::RemoteFile;
pub use self::writer::clear_unfinished;
use super::{Backend, Blob, Snapshot, Writer, first_folders, hold, is_plain};
use crate::StorageOptions;
use crate::array::stamp::digest;
use crate::backend::url::Url;
use crate::json::{self, MAX_DOCUMENT};
use crate::zarr::codec::MAX_ENCODED;
use crate::zarr::meta::{EPOCH, V2_ARRAY, V2_ATTRIBUTES, V2_GROUP, V3};

const DOCUMENTS: [&str; 4] = [V3, V2_ARRAY, V2_GROUP, V2_ATTRIBUTES];
const V2_CONSOLIDATED: &str = ".zmetadata";

/// Those of the [`DOCUMENTS`] that exist at one prefix, by name.
type Node = HashMap<&'static str, Document>;
type Nodes = Mutex<HashMap<String, Arc<Node>>>;

struct Document {
    bytes: Arc<Vec<u8>>,
    tag: object_store::UpdateVersion,
    /// Changes when it does, and in a bucket also when it is written anew with the same bytes.
    version: u64,
}

enum Contents {
    Nothing,
    /// An array or a group, perhaps one that is being saved.
    Node,
    Other,
}

/// The objects below one root.
#[derive(Clone)]
pub struct Objects {
    config: Arc<Config>,
    /// Empty, or ending in a slash.
    root: Arc<str>,
    /// The arrays and groups that were found.
    known: Arc<Nodes>,
}

impl Objects {
    /// The store that `url` lies in, and the names that lead from its root to `url`.
    ///
    /// A writer needs the outermost group, to keep its copy of the metadata right. A reader makes do
    /// with the parent, which it may never have to ask for.
    pub fn around(url: Url<'_>, writable: bool) -> Result<(Self, Vec<String>)> {
        let config = Arc::new(Config::new(url)?);
        let is_web = config.service == Service::Web;
        if is_web && writable {
            bail!(Value, "a web server is only read; arrays can be saved to s3:// and gs://");
        }
        let name = |name: &str| if is_web { config::decoded(name) } else { name.into() };
        let mut names: Vec<_> = url.path.split('/').filter(|n| !n.is_empty()).map(name).collect();
        if names.iter().any(|name| name.ends_with(".zip") || name.ends_with(".npy")) {
            bail!(Value, "a zip or .npy file must be local; a URL names a Zarr folder");
        }
        if !names.iter().all(|name| is_plain(name)) {
            bail!(Value, "a URL cannot have . or .. in it");
        }
        let at = |depth: usize| Self {
            config: config.clone(),
            root: names[..depth].iter().map(|name| format!("{name}/")).collect::<String>().into(),
            known: Arc::default(),
        };
        let mut depth = names.len().saturating_sub(usize::from(!writable));
        for above in (0..names.len()).rev().filter(|_| writable) {
            match at(above).contents() {
                Ok(Contents::Nothing) => {}
                Ok(Contents::Node) => depth = above,
                Ok(Contents::Other) => break,
                // Credentials are often good for one prefix only.
                Err(error) if error.kind() == ErrorKind::Permission => break,
                Err(error) => return Err(error),
            }
        }
        Ok((at(depth), names.split_off(depth)))
    }

    fn contents(&self) -> Result<Contents> {
        self.client()?.wait(|client| async move {
            let claim = fetch_document(&client, "", writer::CLAIM);
            let (node, claim, is_empty) =
                join3(fetch_node(&client, ""), claim, client.is_empty()).await;
            if !node?.is_empty() || claim?.is_some() {
                return Ok(Contents::Node);
            }
            Ok(if is_empty? { Contents::Nothing } else { Contents::Other })
        })
    }

    /// The URL of the root, without secrets.
    pub fn url(&self) -> String {
        format!("{}/{}", self.config.origin, self.root)
    }

    fn client(&self) -> Result<Client> {
        Client::new(&self.config, &self.root)
    }

    fn look(&self, is_fresh: bool) -> Remote {
        Remote { objects: self.clone(), is_fresh, seen: Nodes::default() }
    }
}

impl Backend for Objects {
    fn read(&self) -> Result<Box<dyn Snapshot>> {
        Ok(Box::new(self.look(false)))
    }

    fn write(&self) -> Result<Box<dyn Writer>> {
        Ok(Box::new(writer::Upload::new(self.look(true))))
    }

    fn storage_options(&self) -> Option<&StorageOptions> {
        Some(&self.config.given)
    }
}

/// A snapshot of the objects. The metadata of each array or group is fixed when it is first read.
pub struct Remote {
    objects: Objects,
    /// Whether it ignores what earlier looks found.
    is_fresh: bool,
    seen: Nodes,
}

fn document_request(prefix: &str, name: &str) -> Request {
    Request {
        key: format!("{prefix}{name}"),
        span: ByteRange::All,
        expected: 0,
        limit: MAX_DOCUMENT,
    }
}

async fn fetch_document(client: &Client, prefix: &str, name: &str) -> Result<Option<Document>> {
    let fetched = client.get(&document_request(prefix, name)).await?;
    Ok(fetched.map(|Fetched { bytes, tag, written, .. }| {
        // The mirrors of a web server need not agree on more than the bytes.
        let version = digest((&bytes, (!client.is_web()).then_some((written, &tag.version))));
        Document { bytes: bytes.into(), tag, version }
    }))
}

async fn fetch_node(client: &Client, prefix: &str) -> Result<Node> {
    let get = |name| fetch_document(client, prefix, name);
    // Without the right to list, a bucket denies what is absent. So a denial counts only if no
    // other document settles what is here.
    let denial = match get(V3).await {
        Ok(Some(document)) => return Ok(Node::from([(V3, document)])),
        Err(error) if error.kind() != ErrorKind::Permission => return Err(error),
        answer => answer.err(),
    };
    let (array, group, attributes) = join3(get(V2_ARRAY), get(V2_GROUP), get(V2_ATTRIBUTES)).await;
    let main = match (array, group) {
        (Ok(Some(array)), _) => (V2_ARRAY, array),
        (_, Ok(Some(group))) => (V2_GROUP, group),
        (array, group) => return denial.map_or(array.and(group), Err).map(|_| Node::new()),
    };
    Ok([main].into_iter().chain(attributes?.map(|found| (V2_ATTRIBUTES, found))).collect())
}

impl Remote {
    pub fn client(&self) -> Result<Client> {
        self.objects.client()
    }

    fn recall(&self, prefix: &str) -> Option<Arc<Node>> {
        let mut seen = hold(&self.seen);
        if !seen.contains_key(prefix) && !self.is_fresh {
            seen.insert(prefix.into(), hold(&self.objects.known).get(prefix)?.clone());
        }
        seen.get(prefix).cloned()
    }

    /// Fetches, all at once, those of these arrays and groups that are not known yet.
    fn learn(&self, mut prefixes: Vec<String>) -> Result<()> {
        prefixes.retain(|prefix| self.recall(prefix).is_none());
        if prefixes.is_empty() {
            return Ok(());
        }
        let found: Vec<(String, Node)> = self.client()?.wait(|client| {
            let fetch = move |prefix: String| {
                let client = client.clone();
                async move { fetch_node(&client, &prefix).await.map(|node| (prefix, node)) }
            };
            stream::iter(prefixes).map(fetch).buffer_unordered(32).try_collect()
        })?;
        for (prefix, node) in found {
            let node = hold(&self.seen).entry(prefix.clone()).or_insert(node.into()).clone();
            self.remember(prefix, node);
        }
        Ok(())
    }

    fn remember(&self, prefix: String, node: Arc<Node>) {
        let mut known = hold(&self.objects.known);
        match node.is_empty() {
            true => known.remove(&prefix),
            false => known.insert(prefix, node),
        };
    }

    fn node(&self, prefix: &str) -> Result<Arc<Node>> {
        self.learn(vec![prefix.into()])?;
        Ok(self.recall(prefix).unwrap_or_default())
    }

    /// Starts to check that the array at `prefix` is still as this look shows it. Calling the result
    /// ends the check.
    pub fn confirm(&self, prefix: &str) -> Result<impl FnOnce() -> Result<()>> {
        let (shown, prefix) = (self.node(prefix)?, prefix.to_owned());
        // An array that a transaction is making has no metadata there yet.
        let name = DOCUMENTS.into_iter().find(|name| shown.contains_key(name));
        let (client, place) = (self.client()?, prefix.clone());
        let task = name.map(|name| {
            (
                name,
                client.start(|client| async move { fetch_document(&client, &place, name).await }),
            )
        });
        Ok(move || {
            let Some((name, task)) = task else { return Ok(()) };
            let Some(now) = task.next()?? else { bail!(NotFound, "it has been removed") };
            if now.version != shown[name].version {
                self.objects.look(true).node(&prefix)?;
                bail!(Io, "another writer has changed it since it was opened; read it again");
            }
            Ok(())
        })
    }

    /// The key and the length of every object below `prefix`, unless there is no way to list them.
    pub fn sizes(&self, prefix: &str) -> Result<Option<Vec<(String, u64)>>> {
        if self.objects.config.service == Service::Web {
            return Ok(None);
        }
        match self.list(prefix) {
            Err(error) if error.kind() == ErrorKind::Permission => Ok(None),
            sizes => sizes.map(Some),
        }
    }

    fn list(&self, prefix: &str) -> Result<Vec<(String, u64)>> {
        let prefix = prefix.to_owned();
        self.client()?.wait(|client| async move { client.list(&prefix).await })
    }

    fn whole(&self, request: Request) -> Result<Option<Vec<u8>>> {
        let fetched = self.client()?.wait(|client| async move { client.get(&request).await })?;
        Ok(fetched.map(|fetched| fetched.bytes))
    }

    /// The members that the nearest group with consolidated metadata knows of.
    fn consolidated_folders(&self, prefix: &str) -> Result<Option<BTreeSet<String>>> {
        let groups: Vec<_> = crate::zarr::consolidate::ancestors(prefix).chain([prefix]).collect();
        for group in groups.into_iter().rev() {
            let node = self.node(group)?;
            let (document, suffix) = match node.get(V3) {
                Some(v3) => (json::parse(&v3.bytes)?.remove(crate::zarr::consolidate::FIELD), "/"),
                None if node.is_empty() => break,
                None => {
                    let bytes = self.whole(document_request(group, V2_CONSOLIDATED))?;
                    (bytes.map(|bytes| json::parse(&bytes)).transpose()?.map(Into::into), "")
                }
            };
            let copies = document.as_ref().and_then(|all| all.get("metadata")?.as_object());
            // Within a copy, a group is given no members: they are listed further up.
            if let Some(copies) = copies.filter(|copies| !copies.is_empty() || group.is_empty()) {
                let keys: Vec<_> = copies.keys().map(|k| format!("{group}{k}{suffix}")).collect();
                let below = keys.iter().filter(|key| key.starts_with(prefix));
                return Ok(Some(first_folders(prefix, below)));
            }
        }
        Ok(None)
    }
}

/// The prefix and the last name of a key.
fn split(key: &str) -> (&str, &str) {
    key.split_at(key.rfind('/').map_or(0, |slash| slash + 1))
}

impl Snapshot for Remote {
    fn get(&self, key: &str) -> Result<Option<Blob>> {
        match split(key) {
            // An array in object storage is never resized, so it has no epoch.
            (_, EPOCH) => Ok(None),
            (prefix, name) if DOCUMENTS.contains(&name) => {
                Ok(self.node(prefix)?.get(name).map(|found| Blob::shared(found.bytes.clone())))
            }
            _ => {
                let (key, limit) = (key.into(), MAX_ENCODED);
                Ok(self
                    .whole(Request { key, span: ByteRange::All, expected: 0, limit })?
                    .map(Blob::from))
            }
        }
    }

    fn generation(&self, prefix: &str) -> Result<u64> {
        Ok(self.node(prefix)?.values().fold(0, |all, document| all ^ document.version))
    }

    fn keys(&self, prefix: &str) -> Result<Vec<String>> {
        Ok(self.list(prefix)?.into_iter().map(|(key, _)| key).collect())
    }

    fn folders(&self, prefix: &str) -> Result<BTreeSet<String>> {
        let place = prefix.to_owned();
        let listed = match self.objects.config.service {
            Service::Web => Err(error!(
                Permission,
                "a web server cannot list the members of a group that has no consolidated \
                 metadata; open them by name"
            )),
            _ => self.client()?.wait(|client| async move { client.folders(&place).await }),
        };
        let names = match listed {
            Err(error) if error.kind() == ErrorKind::Permission => {
                self.consolidated_folders(prefix)?.ok_or(error)?
            }
            names => names?.into_iter().collect(),
        };
        let members = names.iter().filter(|name| is_plain(name));
        self.learn(members.map(|name| format!("{prefix}{name}/")).collect())?;
        Ok(names)
    }

    fn remote(&self) -> Option<&Remote> {
        Some(self)
    }
}
