//! Paths that are URLs, and the settings that go with them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

thread_local! {
    static IN_SCOPE: RefCell<StorageOptions> = RefCell::default();
}

/// Credentials, an endpoint and other settings for object storage, by name.
///
/// They add to those of the environment. Their values never show when they are printed.
///
/// ```
/// # use nthdim_store::StorageOptions;
/// let options = StorageOptions::from_iter([("region", "eu-west-2"), ("secret", "hunter2")]);
/// options.scope(|| { /* open or save at s3://bucket/sst.zarr */ });
/// assert_eq!(format!("{options:?}"), r#"StorageOptions(["region", "secret"])"#);
/// ```
#[derive(Clone, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct StorageOptions(pub(crate) BTreeMap<String, String>);

impl StorageOptions {
    /// Runs `work` on this thread. What it opens or creates at a URL keeps these options.
    pub fn scope<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Restore(StorageOptions);
        impl Drop for Restore {
            fn drop(&mut self) {
                IN_SCOPE.set(std::mem::take(&mut self.0));
            }
        }
        let _restore = Restore(IN_SCOPE.replace(self.clone()));
        work()
    }

    /// Those of the innermost [`StorageOptions::scope`] on this thread.
    pub fn in_scope() -> Self {
        IN_SCOPE.with_borrow(Clone::clone)
    }

    /// The names and the values, secrets included.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for StorageOptions {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl fmt::Debug for StorageOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "StorageOptions({:?})", Vec::from_iter(self.0.keys()))
    }
}

/// The parts of a URL, as they were written. It prints without those that may be secret.
#[derive(Clone, Copy)]
pub struct Url<'a> {
    pub scheme: &'a str,
    /// `user:password`
    pub user: Option<&'a str>,
    pub host: &'a str,
    pub path: &'a str,
    pub query: Option<&'a str>,
}

impl<'a> Url<'a> {
    /// `None` for a local path.
    pub fn parse(path: &'a Path) -> Option<Self> {
        let (scheme, rest) = path.to_str()?.split_once(":/").filter(|parts| parts.0 != "file")?;
        // Types for local paths, such as Python's, drop the second slash.
        let rest = match rest.strip_prefix('/') {
            Some(rest) if !scheme.contains('/') => rest,
            None if matches!(scheme, "s3" | "gs" | "http" | "https") => rest,
            _ => return None,
        };
        let (rest, query) = rest.split_once('?').map_or((rest, None), |(a, b)| (a, Some(b)));
        // A secret key may hold a slash, so after `name:` the last `@` counts, wherever it is.
        let authority = rest.split('/').next().unwrap_or(rest);
        let is_port = |port: &str| port.parse::<u16>().is_ok();
        let has_password = authority.rsplit_once(':').is_some_and(|(_, end)| !is_port(end));
        let at = authority.rfind('@').or_else(|| rest.rfind('@').filter(|_| has_password));
        let (user, rest) = at.map_or((None, rest), |at| (Some(&rest[..at]), &rest[at + 1..]));
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        Some(Self { scheme, user, host, path: path.trim_matches('/'), query })
    }
}

impl fmt::Display for Url<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.path.is_empty() { "" } else { "/" };
        write!(f, "{}://{}{slash}{}", self.scheme, self.host, self.path)
    }
}

/// The file that a path names if it is no [`Url`]: `file://` and a final slash are dropped, and a
/// first `~` is the home folder.
pub fn local(path: &Path) -> PathBuf {
    let text = path.to_str().filter(|text| text.starts_with("file:/"));
    let bare = text.and_then(|text| match text.strip_prefix("file://localhost") {
        Some(rest) if rest.starts_with('/') => Some(rest),
        _ => text.strip_prefix("file://").or(text.strip_prefix("file:")),
    });
    let path = bare.map_or(path, Path::new);
    let at_home =
        path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    at_home.as_deref().unwrap_or(path).components().collect()
}

/// A path as messages show it: a URL loses its password and its query.
pub fn label(path: &Path) -> String {
    Url::parse(path).map_or_else(|| path.display().to_string(), |url| url.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_hide_secrets() {
        for (path, shown) in [
            ("s3://bucket/a.zarr/", "s3://bucket/a.zarr"),
            ("s3:/bucket/a.zarr", "s3://bucket/a.zarr"),
            ("s3://id:se/cr+et@bucket/a", "s3://bucket/a"),
            ("https://me:p@ss@host:8443/a@v2?sig=secret", "https://host:8443/a@v2"),
            ("https://host:8443/a@v2", "https://host:8443/a@v2"),
            ("ftp://token@host", "ftp://host"),
            ("runs/12:/a.zarr", "runs/12:/a.zarr"),
        ] {
            assert_eq!(label(Path::new(path)), shown);
        }
    }
}
