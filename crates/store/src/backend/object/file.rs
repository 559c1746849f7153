//! One object that is read in ranges, as a file is.

use std::ops::Range;
use std::sync::Arc;

use nthdim_core::{ErrorKind, Result, bail};

use super::config::{self, Config, Service};
use super::{ByteRange, Client, Fetched, Request};
use crate::StorageOptions;
use crate::array::stamp::digest;
use crate::backend::is_plain;
use crate::backend::url::Url;

/// A web server that knows no ranges sends the whole file, which is taken up to this length.
const LONGEST_WHOLE: usize = 64 << 20;

#[derive(Clone)]
pub struct RemoteFile {
    config: Arc<Config>,
    key: String,
    pub len: u64,
    /// Changes when the object does.
    pub version: u64,
}

fn version_of(fetched: &Fetched) -> u64 {
    // The mirrors of a web server may disagree on the time, so it counts only without a tag.
    let written = fetched.tag.e_tag.is_none().then_some(fetched.written);
    digest((fetched.len, &fetched.tag.e_tag, written))
}

fn locate(url: Url<'_>) -> Result<(Arc<Config>, String)> {
    let config = Arc::new(Config::new(url)?);
    let is_web = config.service == Service::Web;
    let key = if is_web { config::decoded(url.path) } else { url.path.into() };
    Ok((config, key))
}

impl RemoteFile {
    /// The object at `url`, if there is one, with all its bytes if the server has sent them unasked.
    pub fn open(url: Url<'_>) -> Result<Option<(Self, Option<Vec<u8>>)>> {
        let (config, key) = locate(url)?;
        if !is_plain(&key) {
            return Ok(None);
        }
        let span = ByteRange::Between(0..1);
        let request = Request { key: key.clone(), span, expected: 1, limit: LONGEST_WHOLE };
        let client = Client::new(&config, &"".into())?;
        let fetched = match client.wait(|client| async move { client.get(&request).await }) {
            Ok(Some(fetched)) => fetched,
            Ok(None) => return Ok(None),
            Err(error)
                if error.kind() == ErrorKind::Io && error.to_string().contains("longer than") =>
            {
                let limit = LONGEST_WHOLE >> 20;
                bail!(Io, "its server does not send ranges, which a file over {limit} MiB needs")
            }
            Err(error) => return Err(error),
        };
        let file = Self { config, key, len: fetched.len as u64, version: version_of(&fetched) };
        Ok(Some((file, (fetched.bytes.len() == fetched.len).then_some(fetched.bytes))))
    }

    /// The keys of the objects below `url`, each from the root of the bucket.
    pub fn list(url: Url<'_>) -> Result<Vec<String>> {
        let (config, key) = locate(url)?;
        if config.service == Service::Web {
            bail!(Value, "a web server cannot list its files; give a list of their URLs");
        }
        let prefix = if key.is_empty() { key } else { key + "/" };
        let client = Client::new(&config, &"".into())?;
        let objects = client.wait(|client| async move { client.list(&prefix).await })?;
        Ok(objects.into_iter().map(|(key, _)| key).collect())
    }

    pub fn options(&self) -> &StorageOptions {
        &self.config.given
    }

    /// Fetches the ranges, many at once, and hands `consume` the position and the bytes of each, on
    /// any thread. The bytes are `None` if the object has changed.
    pub fn fetch(
        &self,
        ranges: &[Range<u64>],
        consume: &(impl Fn(usize, Option<&[u8]>) -> Result<()> + Sync),
    ) -> Result<()> {
        let within = |range: &Range<u64>| range.start as usize..range.end as usize;
        let request = |range| Request {
            key: self.key.clone(),
            span: ByteRange::Between(within(range)),
            expected: within(range).len(),
            limit: within(range).len().max(LONGEST_WHOLE),
        };
        let client = Client::new(&self.config, &"".into())?;
        client.fetch(ranges.iter().map(request).collect(), &|nth, answer| {
            let answer = answer?.filter(|answer| version_of(answer) == self.version);
            let wanted = within(&ranges[nth]);
            let bytes = answer.as_ref().and_then(|answer| {
                answer.bytes.get(wanted.start.checked_sub(answer.start)?..wanted.end - answer.start)
            });
            consume(nth, bytes)
        })
    }
}
