//! One attempt at a request to the Hub: its URL, its token, its redirects, and errors that are safe to print.
//!
//! An error's kind says what happened. `NotFound` is a path that the repository lacks, `PermissionDenied` a repository
//! that is private, gated or absent, and `InvalidInput` any other mistake. The rest are outages.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{ACCEPT_ENCODING, AUTHORIZATION, HeaderValue, RANGE};
use reqwest::redirect::Policy;
use reqwest::{Client, Method, Response, StatusCode, Url};

use super::env;
use super::path::{HubPath, RepoKind, invalid};
use super::retry::{Failure, outage, requested_pause};

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a server may send nothing, unless `HF_HUB_DOWNLOAD_TIMEOUT` says otherwise.
const DEFAULT_READ_TIMEOUT_SECONDS: u32 = 60;
const MAX_REDIRECTS: usize = 8;

static HAS_HAD_ANSWER: AtomicBool = AtomicBool::new(false);

/// The URL on the Hub that has these components. A slash within one is escaped.
pub fn url<'a>(components: impl IntoIterator<Item = &'a str>) -> io::Result<Url> {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    let mut url = endpoint()?;
    let mut path = url.path().trim_end_matches('/').to_owned();
    for component in components.into_iter().filter(|component| !component.is_empty()) {
        path.push('/');
        path.extend(utf8_percent_encode(component, RESERVED));
    }
    url.set_path(&path);
    Ok(url)
}

fn endpoint() -> io::Result<Url> {
    let url = Url::parse(env::variable("HF_ENDPOINT").as_deref().unwrap_or(DEFAULT_ENDPOINT)).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| invalid("HF_ENDPOINT is no URL; give one such as https://huggingface.co"))
}

pub struct Request<'a> {
    /// What the request is for, as errors name it.
    pub subject: &'a HubPath,
    pub method: Method,
    pub url: &'a Url,
    /// The value of the `Range` header.
    pub range: Option<String>,
}

impl<'a> Request<'a> {
    pub fn get(subject: &'a HubPath, url: &'a Url) -> Self {
        Self { subject, method: Method::GET, url, range: None }
    }

    /// Follows redirects until a response succeeds.
    pub async fn send(&self) -> Result<Response, Failure> {
        self.send_until(|_| false).await
    }

    /// As [`Self::send`], but also returns a redirect that `is_enough` accepts.
    pub async fn send_until(&self, mut is_enough: impl FnMut(&Response) -> bool) -> Result<Response, Failure> {
        if env::is_offline() {
            return Err(invalid("HF_HUB_OFFLINE is set; unset it, or give a local copy").into());
        }
        let (hub, mut url) = (endpoint()?, self.url.clone());
        for _ in 0..=MAX_REDIRECTS {
            let is_hub = url.origin() == hub.origin();
            let response = self.send_to(url, is_hub).await?;
            match redirect(&response) {
                None if response.status().is_success() => return Ok(response),
                None => return Err(self.refusal(&response, is_hub)),
                Some(_) if is_enough(&response) => return Ok(response),
                Some(target) => url = target,
            }
        }
        Err(outage(format!("{} redirects without end", host(&url))).into())
    }

    async fn send_to(&self, url: Url, is_hub: bool) -> Result<Response, Failure> {
        // Sizes and ranges must be those of the file itself, and not of a compressed form.
        let mut request = http()?.request(self.method.clone(), url).header(ACCEPT_ENCODING, "identity");
        if let Some(range) = &self.range {
            request = request.header(RANGE, range);
        }
        // The access token must not be sent to any other host.
        if is_hub && let Some(token) = env::token() {
            let mut value = HeaderValue::try_from(format!("Bearer {token}"))
                .map_err(|_| invalid("the access token has a control character; check HF_TOKEN"))?;
            value.set_sensitive(true);
            request = request.header(AUTHORIZATION, value);
        }
        let response = request.send().await.map_err(broken)?;
        HAS_HAD_ANSWER.store(true, Ordering::Relaxed);
        Ok(response)
    }

    fn refusal(&self, response: &Response, is_hub: bool) -> Failure {
        let (status, repo, code) = (response.status(), &self.subject.repo, header(response, "x-error-code"));
        let (noun, answer) = (repo.kind.noun(), format!("{} answers {status}", host(response.url())));
        if status.is_server_error() || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT) {
            let is_anonymous = is_hub && status == StatusCode::TOO_MANY_REQUESTS && env::token().is_none();
            let cause = if is_anonymous { format!("{answer} (HF_TOKEN gives a higher limit)") } else { answer };
            return Failure::Transient { cause, pause: requested_pause(response.headers()) };
        }
        let (kind, cause) = match (code, status) {
            (None, _) if !is_hub => return outage(answer).into(),
            (Some("RevisionNotFound"), _) => {
                let pinned = format!(", at which the output folder pinned `{}`; use a new folder", repo.revision());
                let advice = if repo.version() == repo.revision() { "" } else { &pinned };
                (ErrorKind::InvalidInput, format!("the {noun} has no revision `{}`{advice}", repo.version()))
            }
            (Some("EntryNotFound"), _) | (None, StatusCode::NOT_FOUND) => {
                (ErrorKind::NotFound, format!("the {noun} has no file {}", self.subject.path))
            }
            (Some("GatedRepo"), _) => {
                let page = format!("{}/{}", response.url().origin().ascii_serialization(), repo.page());
                (
                    ErrorKind::PermissionDenied,
                    format!("the {noun} is gated: accept its terms at {page} and set HF_TOKEN"),
                )
            }
            (_, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND) => {
                let other =
                    if repo.kind == RepoKind::Model { "; a dataset's URL starts with hf://datasets/" } else { "" };
                let cause = format!("{answer}: check the name, and set HF_TOKEN if the {noun} is private{other}");
                (ErrorKind::PermissionDenied, cause)
            }
            _ => (ErrorKind::InvalidInput, answer),
        };
        io::Error::new(kind, cause).into()
    }
}

fn http() -> io::Result<&'static Client> {
    static CLIENT: OnceLock<Client> = OnceLock::new();
    if let Some(client) = CLIENT.get() {
        return Ok(client);
    }
    let seconds = match env::variable("HF_HUB_DOWNLOAD_TIMEOUT") {
        Some(text) => text.parse().map_err(|_| invalid("HF_HUB_DOWNLOAD_TIMEOUT is not a whole number of seconds"))?,
        None => DEFAULT_READ_TIMEOUT_SECONDS,
    };
    // HTTP/2 would put all parallel ranges on one connection.
    let builder = Client::builder()
        .user_agent(concat!("rocpipe/", env!("CARGO_PKG_VERSION")))
        .http1_only()
        .redirect(Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(Duration::from_secs(seconds.into()));
    let client = builder.build().map_err(|error| outage(describe(error)))?;
    Ok(CLIENT.get_or_init(|| client))
}

pub fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// Where the response redirects to, if it does.
pub fn redirect(response: &Response) -> Option<Url> {
    let location = response.headers().get("location").filter(|_| response.status().is_redirection())?;
    response.url().join(str::from_utf8(location.as_bytes()).ok()?).ok()
}

/// Messages name a server by its host alone, because the rest of a URL may be signed.
pub fn host(url: &Url) -> &str {
    url.host_str().unwrap_or("the Hub")
}

/// The failure for a connection that could not be made, or that broke.
pub fn broken(error: reqwest::Error) -> Failure {
    if error.is_connect() && !HAS_HAD_ANSWER.load(Ordering::Relaxed) {
        return Failure::NoContact(describe(error));
    }
    Failure::Transient { cause: describe(error), pause: None }
}

fn describe(error: reqwest::Error) -> String {
    let host = error.url().map_or("the Hub", host).to_owned();
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
    format!("cannot reach {host}: {}", causes.last().map(ToString::to_string).unwrap_or_default())
}
