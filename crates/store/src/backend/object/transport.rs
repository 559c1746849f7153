//! The HTTP beneath `object_store`, with what that lacks.
//!
//! It repeats a request that a busy server refuses, as late as the server asks. It gives up on
//! silence only, however long an upload takes. And it mends two kinds of answer that `object_store`
//! would reject: those of unstated length, and listings with keys that it cannot name.

use std::io;
use std::pin::pin;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream;
use http::header::{CONTENT_LENGTH, RETRY_AFTER};
use http::{Method, StatusCode};
use http_body::Frame;
use http_body_util::{BodyExt, Limited, StreamBody};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService, ReqwestConnector,
};
use object_store::path::Path;
use object_store::{ClientConfigKey, ClientOptions, PutPayload};
use tokio::time::{Instant, sleep, timeout};

pub const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// No request is repeated later than this after its first attempt.
pub const RETRY_FOR: Duration = Duration::from_secs(90);
/// An upload is handed to the system in pieces of this size, each of which counts as progress.
const PIECE: usize = 64 << 10;
const LOOKS_PER_SILENCE: u32 = 4;
/// What the system has taken may wait unseen in its buffers, which on Linux grow to this size.
const MOST_BUFFERED: usize = 4 << 20;
/// So many of those bytes are given as long to drain as a server may be silent.
const DRAINED_PER_SILENCE: usize = 512 << 10;
/// Longer than any listing of a thousand keys, and any explanation of an error.
const LONGEST_TEXT: usize = 16 << 20;

/// The extension of a request for an object: the most bytes that its answer can have.
#[derive(Clone, Copy)]
pub struct Limit(pub usize);

/// The bytes of an upload. As the extension of its request, they show how far it has come.
#[derive(Clone)]
pub struct Payload(pub PutPayload);

impl Payload {
    /// The concatenated `parts`, in pieces that each have an allocation of their own.
    pub fn new(parts: &[&[u8]]) -> Self {
        Self(parts.iter().flat_map(|part| part.chunks(PIECE)).map(Bytes::copy_from_slice).collect())
    }

    /// `object_store` reports no progress. But its client holds a second reference to a piece from
    /// when it takes it up until it has written it to the socket.
    fn piece_being_sent(&self) -> Option<usize> {
        self.0.iter().position(|piece| !piece.is_unique())
    }
}

#[derive(Debug)]
pub struct Connector {
    pub retries: usize,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let silence = options.get_config_value(&ClientConfigKey::ReadTimeout);
        let silence = silence.map(|text| humantime::parse_duration(&text)).transpose();
        let silence = silence.map_err(|cause| object_store::Error::Generic {
            store: "read_timeout",
            source: cause.into(),
        })?;
        // The client's own timeout would also run while a request is still being sent.
        let options = options.clone().with_read_timeout_disabled();
        let client = ReqwestConnector::default().connect(&options)?;
        let silence = silence.unwrap_or(RETRY_FOR);
        Ok(HttpClient::new(Transport { client, retries: self.retries, silence }))
    }
}

#[derive(Debug)]
struct Transport {
    client: HttpClient,
    retries: usize,
    /// The longest time without progress.
    silence: Duration,
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let response = self.send_until_served(&request).await?;
        if request.method() != Method::GET || !response.status().is_success() {
            return Ok(response);
        }
        if request.uri().query().is_some_and(|query| query.contains("list-type=")) {
            let (head, body) = response.into_parts();
            let listing = read_whole(body, LONGEST_TEXT).await?;
            let listing = without_odd_keys(&String::from_utf8_lossy(&listing));
            return Ok(HttpResponse::from_parts(head, listing.into()));
        }
        match request.extensions().get() {
            Some(&Limit(limit)) if !response.headers().contains_key(CONTENT_LENGTH) => {
                let (mut head, body) = response.into_parts();
                let bytes = read_whole(body, limit).await?;
                head.headers.insert(CONTENT_LENGTH, bytes.len().into());
                Ok(HttpResponse::from_parts(head, bytes.into()))
            }
            _ => Ok(response),
        }
    }
}

impl Transport {
    /// The first answer that is not a refusal for now.
    async fn send_until_served(&self, request: &HttpRequest) -> Result<HttpResponse, HttpError> {
        let started = Instant::now();
        let mut pause = FIRST_PAUSE;
        let mut retries_left = self.retries;
        loop {
            let response = self.send(request.clone()).await?;
            let status = response.status();
            let is_busy = [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT];
            if !status.is_server_error() && !is_busy.contains(&status) {
                return Ok(response);
            }
            // Requests that were refused together should not all come back together.
            let spread = pause.mul_f64((crate::random() % 1000) as f64 / 2000.0);
            let wait = retry_after(&response).unwrap_or_default().max(pause).saturating_add(spread);
            let body = read_whole(response.into_body(), LONGEST_TEXT).await.unwrap_or_default();
            let is_final = retries_left == 0 || status == StatusCode::NOT_IMPLEMENTED;
            if is_final || started.elapsed().saturating_add(wait) > RETRY_FOR {
                // In the words of `object_store`, but of a kind that it does not repeat again.
                let text = format!("status code: {status}: {}", String::from_utf8_lossy(&body));
                return Err(HttpError::new_boxed(HttpErrorKind::Unknown, text.into()));
            }
            sleep(wait).await;
            pause = LONGEST_PAUSE.min(2 * pause);
            retries_left -= 1;
        }
    }

    /// One attempt, which fails when neither sending nor receiving makes progress.
    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let payload = request.extensions().get::<Payload>().cloned();
        let buffered = request.body().content_length().min(MOST_BUFFERED);
        let patience = self.silence.mul_f64(1.0 + buffered as f64 / DRAINED_PER_SILENCE as f64);
        let mut pending = pin!(self.client.execute(request));
        let mut position = None;
        let mut last_progress = Instant::now();
        loop {
            if let Ok(response) = timeout(self.silence / LOOKS_PER_SILENCE, &mut pending).await {
                return Ok(response?.map(|body| watch(body, self.silence)));
            }
            let now = payload.as_ref().and_then(Payload::piece_being_sent);
            if now != position {
                position = now;
                last_progress = Instant::now();
            } else if last_progress.elapsed() >= patience {
                return Err(timed_out(self.silence));
            }
        }
    }
}

fn timed_out(silence: Duration) -> HttpError {
    let text = format!("timed out: the server was silent for {silence:?}");
    HttpError::new(HttpErrorKind::Timeout, io::Error::new(io::ErrorKind::TimedOut, text))
}

/// `body`, failing when its next part takes longer than `silence`.
fn watch(body: HttpResponseBody, silence: Duration) -> HttpResponseBody {
    let next = move |mut body: HttpResponseBody| async move {
        let frame: Option<Result<Frame<Bytes>, _>> =
            timeout(silence, body.frame()).await.map_err(|_| timed_out(silence))?;
        Ok(frame.transpose()?.map(|frame| (frame, body)))
    };
    HttpResponseBody::new(StreamBody::new(stream::try_unfold(body, next)))
}

async fn read_whole(body: HttpResponseBody, limit: usize) -> Result<Bytes, HttpError> {
    match Limited::new(body, limit).collect().await {
        Ok(parts) => Ok(parts.to_bytes()),
        Err(cause) => Err(match cause.downcast::<HttpError>() {
            Ok(cause) => *cause,
            Err(_) => {
                let text = format!("the answer is longer than the {limit} bytes that it can be");
                HttpError::new_boxed(HttpErrorKind::Decode, text.into())
            }
        }),
    }
}

/// How long the server asks us to wait, which it gives in seconds or as a date.
fn retry_after(response: &HttpResponse) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    if let Ok(seconds) = text.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = SystemTime::from(chrono::DateTime::parse_from_rfc2822(text).ok()?);
    date.duration_since(SystemTime::now()).ok()
}

/// A listing without the keys that have `//`, `..` or control characters in them. None of those is
/// part of an array, and a single one would make `object_store` refuse the whole listing.
fn without_odd_keys(listing: &str) -> String {
    let listing = without_odd_entries(listing, "Contents", "Key");
    without_odd_entries(&listing, "CommonPrefixes", "Prefix")
}

fn without_odd_entries(listing: &str, entry: &str, field: &str) -> String {
    let (open, close) = (format!("<{entry}>"), format!("</{entry}>"));
    let (before_name, after_name) = (format!("<{field}>"), format!("</{field}>"));
    let is_odd = |entry: &str| {
        let name =
            entry.split_once(&before_name).and_then(|(_, rest)| rest.split_once(&after_name));
        name.is_some_and(|(name, _)| Path::parse(name).is_err() || has_escaped_control(name))
    };
    let mut parts = listing.split(&open);
    let mut kept = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.split_once(&close) {
            Some((entry, rest)) if is_odd(entry) => kept.push_str(rest),
            _ => kept.extend([&*open, part]),
        }
    }
    kept
}

/// Whether XML text has a reference, such as `&#xD;`, to a control character.
fn has_escaped_control(text: &str) -> bool {
    let code = |reference: &str| match reference.split_once(';')?.0 {
        hex if hex.starts_with('x') => u8::from_str_radix(&hex[1..], 16).ok(),
        decimal => decimal.parse().ok(),
    };
    text.split("&#").skip(1).filter_map(code).any(|code| code.is_ascii_control())
}
