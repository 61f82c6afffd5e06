//! HTTP requests with timeouts and retries.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, thread};

use ureq::config::{Config, RedirectAuthHeaders};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::WithoutBody;
use ureq::{Agent, Body, RequestBuilder};

pub(super) type Response = ureq::http::Response<Body>;

/// How often a request is repeated without progress.
const MAX_RETRIES: u32 = 4;

/// Why a request failed.
#[derive(Debug)]
pub(super) enum Failure {
    /// Repeating it may succeed.
    Transient(String),
    /// No connection was made. Unless an earlier attempt made one, the machine is taken to be offline.
    Unreachable(String),
    Permanent(String),
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Transient(reason) | Self::Unreachable(reason) | Self::Permanent(reason)) = self;
        formatter.write_str(reason)
    }
}

/// For errors of the local file system.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Permanent(error.to_string())
    }
}

impl From<ureq::Error> for Failure {
    fn from(error: ureq::Error) -> Self {
        use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
        use ureq::Error::{ConnectionFailed, HostNotFound, Io, StatusCode, Timeout};
        let reason = error.to_string();
        match error {
            Timeout(ureq::Timeout::Resolve | ureq::Timeout::Connect) => Self::Unreachable(reason),
            StatusCode(408 | 429 | 500..) | Timeout(_) => Self::Transient(reason),
            Io(error) if matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof) => {
                Self::Transient(reason)
            }
            Io(_) | HostNotFound | ConnectionFailed => Self::Unreachable(reason),
            _ => Self::Permanent(reason),
        }
    }
}

pub(super) struct Client {
    /// The timeout of each step of a request, and of each read.
    pub timeout: Duration,
    /// The delay before the first retry. It doubles with each further one.
    pub initial_backoff: Duration,
    /// A bearer token, which is not forwarded to other hosts.
    pub token: Option<String>,
}

impl Default for Client {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(20), initial_backoff: Duration::from_secs(1), token: None }
    }
}

impl Client {
    /// Sends a GET request for the bytes from `offset` on, following redirects.
    pub fn request_from_offset(&self, url: &str, offset: u64) -> Result<Response, ureq::Error> {
        let request = self.build_agent(10).get(url);
        self.send_request(if offset > 0 { request.header("range", format!("bytes={offset}-")) } else { request })
    }

    /// Sends a HEAD request, without following redirects.
    pub fn request_headers(&self, url: &str) -> Result<Response, ureq::Error> {
        self.send_request(self.build_agent(0).head(url))
    }

    /// Repeats `attempt` with exponential backoff, which restarts whenever `measure_progress` reaches a new maximum.
    pub fn retry<T>(
        &self,
        measure_progress: impl Fn() -> u64,
        mut attempt: impl FnMut() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let (mut retry_count, mut max_progress, mut is_first) = (0, measure_progress(), true);
        loop {
            let result = attempt();
            if measure_progress() > max_progress {
                (retry_count, max_progress) = (0, measure_progress());
            }
            match result {
                Err(Failure::Unreachable(_)) if is_first => return result,
                Err(Failure::Transient(_) | Failure::Unreachable(_)) if retry_count < MAX_RETRIES => {}
                _ => return result,
            }
            thread::sleep(self.initial_backoff * (1 << retry_count));
            (retry_count, is_first) = (retry_count + 1, false);
        }
    }

    fn send_request(&self, request: RequestBuilder<WithoutBody>) -> Result<Response, ureq::Error> {
        match &self.token {
            Some(token) => request.header("authorization", format!("Bearer {token}")).call(),
            None => request.call(),
        }
    }

    fn build_agent(&self, max_redirects: u32) -> Agent {
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, which public files do not need")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        Config::builder()
            .tls_config(tls.unversioned_rustls_crypto_provider(provider).build())
            .max_redirects(max_redirects)
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .timeout_resolve(Some(self.timeout))
            .timeout_connect(Some(self.timeout))
            .timeout_per_read(Some(self.timeout))
            .timeout_per_write(Some(self.timeout))
            .build()
            .new_agent()
    }
}

pub(super) fn get_header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}
