//! From a URL, the options and the environment to a client.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use nthdim_core::{Result, bail, error};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredential};
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::http::HttpBuilder;
use object_store::{
    BackoffConfig, ClientConfigKey, ClientOptions, HeaderMap, HeaderValue, ObjectStore,
    RetryConfig, StaticCredentialProvider,
};
use percent_encoding::percent_decode_str;

use super::transport::{Connector, FIRST_PAUSE, RETRY_FOR};
use crate::StorageOptions;
use crate::backend::url::Url;

/// How often a refused request is repeated. The pauses double, and add up to about 15 seconds.
const RETRIES: usize = 6;
/// The longest silence of a server. A whole request has no limit, since a link may be slow.
const SILENCE: Duration = Duration::from_secs(60);

/// The options that say who we are.
const IDENTITIES: [&str; 11] = [
    "aws_access_key_id",
    "aws_secret_access_key",
    "aws_session_token",
    "aws_web_identity_token_file",
    "aws_container_credentials_relative_uri",
    "aws_container_credentials_full_uri",
    "google_service_account",
    "google_service_account_key",
    "google_application_credentials",
    "google_bearer_token",
    "instance_role",
];
/// Each way to sign for S3: the options that it needs.
const S3_CREDENTIALS: [&[&str]; 4] = [
    &["aws_access_key_id", "aws_secret_access_key"],
    &["aws_web_identity_token_file", "aws_role_arn"],
    &["aws_container_credentials_relative_uri"],
    &["aws_container_credentials_full_uri", "aws_container_authorization_token_file"],
];
const ENDPOINTS: [&str; 3] = ["aws_endpoint_url_s3", "aws_endpoint", "google_base_url"];
const GCLOUD_LOGIN: &str = ".config/gcloud/application_default_credentials.json";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Service {
    S3,
    Google,
    Web,
}

impl Service {
    /// The one name under which an option is kept. Those that fsspec uses are understood too.
    fn option(self, name: &str) -> Option<String> {
        let name = match (self, name) {
            (_, "retries")
            | (Self::Web, "authorization" | "query")
            | (Self::S3 | Self::Google, "anon" | "instance_role") => return Some(name.into()),
            (Self::S3, "key") => "access_key_id",
            (Self::S3, "secret") => "secret_access_key",
            (Self::S3, "region_name") => "region",
            (Self::S3, "requester_pays") => "request_payer",
            (Self::Google, "endpoint_url") => "base_url",
            _ => name,
        };
        Some(match self {
            Self::S3 => name.parse::<AmazonS3ConfigKey>().ok()?.as_ref().into(),
            Self::Google => name.parse::<GoogleConfigKey>().ok()?.as_ref().into(),
            Self::Web => name.parse::<ClientConfigKey>().ok()?.as_ref().into(),
        })
    }

    fn environment(self) -> BTreeMap<String, String> {
        let prefix = match self {
            Self::S3 => "AWS_",
            Self::Google => "GOOGLE_",
            Self::Web => return BTreeMap::new(),
        };
        let known = std::env::vars_os().filter_map(|(name, value)| {
            let name = name.to_str().filter(|name| name.starts_with(prefix))?;
            let value = value.into_string().ok().filter(|value| !value.is_empty())?;
            Some((self.option(&name.to_ascii_lowercase())?, value))
        });
        known.collect()
    }
}

/// All that a client depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Config {
    pub service: Service,
    /// Such as `s3://bucket`.
    pub origin: String,
    /// What the user gave, in the URL or beside it.
    pub given: StorageOptions,
    /// Those and the environment's, under the names that [`Service::option`] gives.
    options: BTreeMap<String, String>,
}

/// These options, as the environment spells them.
fn as_variables(names: &[&str]) -> String {
    Vec::from_iter(names.iter().map(|name| name.to_ascii_uppercase())).join(" and ")
}

pub fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

impl Config {
    pub fn new(url: Url<'_>) -> Result<Self> {
        let service = match url.scheme {
            "s3" => Service::S3,
            "gs" | "gcs" => Service::Google,
            "http" | "https" => Service::Web,
            _ => bail!(Value, "a URL must begin with s3://, gs://, https:// or http://"),
        };
        let mut given = StorageOptions::in_scope();
        if service != Service::Web && (url.user.is_some() || url.query.is_some()) {
            bail!(Value, "give credentials and settings as storage options, not in the URL");
        }
        given.0.extend(url.query.map(|query| ("query".into(), query.into())));
        given.0.extend(url.user.map(|user| {
            let pair = decoded(user) + if user.contains(':') { "" } else { ":" };
            ("authorization".into(), format!("Basic {}", BASE64_STANDARD.encode(pair)))
        }));
        let named = given.iter().map(|(name, value)| match service.option(name) {
            Some(name) => Ok((name, value.to_owned())),
            None => bail!(Value, "{}:// has no storage option {name:?}", url.scheme),
        });
        let own = named.collect::<Result<BTreeMap<_, _>>>()?;
        // Half of a set of credentials from the environment must not mix with the user's.
        let mut options = service.environment();
        for related in [&IDENTITIES[..], &ENDPOINTS] {
            if related.iter().any(|name| own.contains_key(*name)) {
                options.retain(|name, _| !related.contains(&&**name));
            }
        }
        options.extend(own);
        let origin = Url { path: "", ..url }.to_string();
        let config = Self { service, origin, given, options };
        config.check(url.host)?;
        config.check_credentials()?;
        Ok(config)
    }

    /// Refuses what could not be put into a request.
    fn check(&self, host: &str) -> Result<()> {
        let is_bucket = host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        if host.is_empty() || (self.service != Service::Web && !is_bucket) {
            bail!(Value, "the URL does not name a bucket or a host");
        }
        if let Some(endpoint) = self.endpoint() {
            let is_web = reqwest::Url::parse(endpoint).is_ok_and(|url| url.has_host());
            if !is_web || !endpoint.starts_with("http") || endpoint.contains(['@', '?', ' ']) {
                bail!(Value, "the endpoint must be of the form https://host:port");
            }
        }
        for (name, value) in &self.options {
            let is_document = name.ends_with("account_key") || name.ends_with("certificate");
            if !is_document && value.contains(char::is_control) {
                bail!(Value, "the storage option {name} holds a line break or the like");
            }
        }
        Ok(())
    }

    /// Refuses a part of a set of credentials, which `object_store` would pass over to ask the
    /// machine's metadata service, and so act as somebody else.
    fn check_credentials(&self) -> Result<()> {
        let has = |name: &&str| self.options.contains_key(*name);
        if self.service != Service::S3
            || self.is_anonymous()
            || self.is_set("instance_role")
            || S3_CREDENTIALS.iter().any(|needed| needed.iter().all(has))
        {
            return Ok(());
        }
        let given: Vec<_> = IDENTITIES.into_iter().filter(has).collect();
        let begun = S3_CREDENTIALS.iter().find(|all| all.iter().any(|name| given.contains(name)));
        let needed = begun.unwrap_or(&S3_CREDENTIALS[0]).iter().copied();
        let missing: Vec<_> = needed.filter(|name| !has(name)).collect();
        bail!(
            Value,
            "the credentials are incomplete: {} is set without {}; complete them, or pass anon=True",
            as_variables(&given),
            as_variables(&missing)
        )
    }

    fn endpoint(&self) -> Option<&str> {
        match self.service {
            Service::Web => Some(&self.origin),
            _ => ENDPOINTS.iter().find_map(|name| self.options.get(*name)).map(String::as_str),
        }
    }

    fn is_set(&self, name: &str) -> bool {
        let is_yes = |value: &String| matches!(&*value.to_ascii_lowercase(), "true" | "1" | "yes");
        self.options.get(name).is_some_and(is_yes)
    }

    /// Whether requests go unsigned. Left to itself, `object_store` would instead ask a cloud's
    /// metadata service, and anywhere but in that cloud wait for it in vain.
    pub fn is_anonymous(&self) -> bool {
        let has_login = || {
            self.service == Service::Google
                && std::env::home_dir().is_some_and(|home| home.join(GCLOUD_LOGIN).exists())
        };
        let is_given = |name: &&str| *name != "instance_role" && self.options.contains_key(*name);
        let is_known = IDENTITIES.iter().any(is_given) || self.is_set("instance_role");
        let refuses = ["anon", "aws_skip_signature", "google_skip_signature"];
        self.service != Service::Web
            && (refuses.iter().any(|name| self.is_set(name)) || !(is_known || has_login()))
    }

    /// `text` without the value of any option that may be secret.
    pub fn scrub(&self, text: &str) -> String {
        let hints = ["key", "token", "authorization", "query", "proxy_url"];
        let secrets = self.options.iter().filter(|(name, value)| {
            !value.is_empty() && hints.iter().any(|hint| name.contains(hint))
        });
        secrets.fold(text.into(), |text, (_, secret)| text.replace(secret, "***"))
    }

    pub fn connect(&self) -> Result<Arc<dyn ObjectStore>> {
        // This fails only if the program has chosen a provider, which serves as well.
        #[allow(
            deprecated,
            reason = "ring lacks only post-quantum key exchange, and builds quickly"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let retries = self.options.get("retries").map_or(Ok(RETRIES), |count| count.parse());
        let max_retries = retries.map_err(|_| error!(Value, "retries must be a count"))?;
        // These are for broken connections. The transport itself repeats what a server refuses.
        let backoff = BackoffConfig { init_backoff: 2 * FIRST_PAUSE, ..BackoffConfig::default() };
        let retry = RetryConfig { backoff, max_retries, retry_timeout: RETRY_FOR };
        let mut client = ClientOptions::new()
            .with_timeout_disabled()
            .with_read_timeout(SILENCE)
            .with_allow_http(self.endpoint().is_some_and(|url| url.starts_with("http://")));
        if let Some(value) = self.options.get("authorization") {
            let value = HeaderValue::from_str(value);
            let value = value.map_err(|_| error!(Value, "the authorization is no valid header"))?;
            let header = (reqwest::header::AUTHORIZATION, value);
            client = client.with_default_headers(HeaderMap::from_iter([header]));
        }
        self.build(client, retry).map_err(|cause| {
            // A parser of credentials may quote a part of them.
            let cause = cause.to_string();
            let cause = cause.split("decode service account").next().unwrap_or_default();
            error!(Value, "the storage options are unusable: {}", self.scrub(cause))
        })
    }

    fn build(
        &self,
        client: ClientOptions,
        retry: RetryConfig,
    ) -> object_store::Result<Arc<dyn ObjectStore>> {
        let bucket = self.origin.rsplit('/').next().unwrap_or_default();
        let connector = Connector { retries: retry.max_retries };
        Ok(match self.service {
            Service::S3 => {
                let builder = AmazonS3Builder::new().with_client_options(client).with_retry(retry);
                let mut builder = self.apply(builder, AmazonS3Builder::with_config);
                if self.is_anonymous() {
                    let (key_id, secret_key) = Default::default();
                    let nobody = AwsCredential { key_id, secret_key, token: None };
                    let nobody = Arc::new(StaticCredentialProvider::new(nobody));
                    builder = builder.with_skip_signature(true).with_credentials(nobody);
                }
                Arc::new(builder.with_http_connector(connector).with_bucket_name(bucket).build()?)
            }
            Service::Google => {
                let builder = GoogleCloudStorageBuilder::new().with_client_options(client);
                let mut builder =
                    self.apply(builder.with_retry(retry), GoogleCloudStorageBuilder::with_config);
                if self.is_anonymous() {
                    let nobody = GcpCredential { bearer: String::new() };
                    let nobody = Arc::new(StaticCredentialProvider::new(nobody));
                    builder = builder.with_skip_signature(true).with_credentials(nobody);
                }
                Arc::new(builder.with_http_connector(connector).with_bucket_name(bucket).build()?)
            }
            Service::Web => {
                let query = self.options.get("query").map(|query| format!("?{query}"));
                let url = format!("{}{}", self.origin, query.unwrap_or_default());
                let builder = HttpBuilder::new().with_client_options(client).with_retry(retry);
                let builder = self.apply(builder, HttpBuilder::with_config);
                Arc::new(builder.with_http_connector(connector).with_url(url).build()?)
            }
        })
    }

    /// Hands a builder the options that it knows.
    fn apply<B, K: std::str::FromStr>(&self, builder: B, set: fn(B, K, String) -> B) -> B {
        let known =
            self.options.iter().filter_map(|(name, value)| Some((name.parse().ok()?, value)));
        known.fold(builder, |builder, (key, value)| set(builder, key, value.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks a configuration. Nothing is connected, so nothing can be sent.
    fn check(names: &[&str]) -> Result<()> {
        let option = |name: &&str| (Service::S3.option(name).unwrap(), "true".to_owned());
        let options = names.iter().map(option).collect();
        let given = StorageOptions::default();
        Config { service: Service::S3, origin: "s3://b".into(), given, options }.check_credentials()
    }

    #[test]
    fn incomplete_credentials_name_what_they_lack() {
        let cases: [(&[&str], &str); 6] = [
            (&["token"], "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"),
            (&["key", "token"], "AWS_SECRET_ACCESS_KEY"),
            (&["secret"], "AWS_ACCESS_KEY_ID"),
            (&["aws_web_identity_token_file"], "AWS_ROLE_ARN"),
            (&["aws_container_credentials_full_uri"], "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
            (&["token", "aws_role_arn"], "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"),
        ];
        for (names, missing) in cases {
            let message = check(names).unwrap_err().to_string();
            assert!(message.contains(&format!("without {missing};")), "{message}");
        }
    }

    #[test]
    fn complete_or_unused_credentials_pass() {
        let unused: [&[&str]; 3] = [&[], &["token", "anon"], &["token", "instance_role"]];
        for names in S3_CREDENTIALS.into_iter().chain(unused) {
            check(names).unwrap();
        }
    }
}
