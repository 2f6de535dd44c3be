//! A mock of the Hugging Face Hub on loopback. Like the real one, it keeps large files on a second server, the CDN.

mod api;
mod http;

use std::sync::Arc;

use parking_lot::Mutex;

use self::api::Api;
pub use self::http::{Request, Response};
use super::Scratch;

/// The access token that opens every repository.
pub const TOKEN: &str = "hf_testToken4711";

/// What to do with a request in place of the usual.
pub enum Fault {
    Answer(Response),
    /// The answer stops half way through its body.
    CutAnswer,
    IgnoreRange,
    /// All signed URLs expire just before the request.
    Expire,
}

impl Fault {
    /// An error status that asks for no wait, so that a test takes none.
    pub fn busy(status: u16) -> Self {
        Self::Answer(Response::new(status).with("retry-after", 0))
    }
}

#[derive(Clone, Debug)]
pub struct Exchange {
    pub request: Request,
    pub is_cdn: bool,
    pub answer_bytes: usize,
}

type Choose = dyn FnMut(&Request, bool) -> Option<Fault> + Send;

#[derive(Default)]
struct State {
    api: Api,
    choose: Option<Box<Choose>>,
    log: Vec<Exchange>,
}

pub struct Hub {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Hub {
    pub fn start() -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let [url, cdn] = [false, true].map(|is_cdn| {
            let state = state.clone();
            http::serve(move |request| state.lock().answer(request, is_cdn))
        });
        state.lock().api.cdn = cdn;
        Self { url, state }
    }

    /// Adds or replaces files on a branch of `repo`, such as `datasets/org/open`, and returns the new commit.
    pub fn commit<B: AsRef<[u8]>>(&self, repo: &str, branch: &str, changes: &[(&str, B)]) -> String {
        let mut state = self.state.lock();
        let commit_of = |number: usize| api::hash(format!("{repo} {number}").as_bytes(), 40);
        let repo = state.api.repos.entry(repo.to_owned()).or_default();
        let commit = commit_of(repo.commits.len());
        let mut files = repo.refs.get(branch).map(|parent| repo.commits[parent].clone()).unwrap_or_default();
        files.extend(changes.iter().map(|(path, bytes)| ((*path).to_owned(), bytes.as_ref().to_vec())));
        repo.commits.insert(commit.clone(), files);
        repo.refs.insert(branch.to_owned(), commit.clone());
        commit
    }

    /// From now on `choose` is given each request, and whether it is to the CDN.
    pub fn set_faults(&self, choose: impl FnMut(&Request, bool) -> Option<Fault> + Send + 'static) {
        self.state.lock().choose = Some(Box::new(choose));
    }

    /// The exchanges since the last call. Fails if any of them gave the CDN a token.
    pub fn take_log(&self) -> Vec<Exchange> {
        let log = std::mem::take(&mut self.state.lock().log);
        assert!(!log.iter().any(|one| one.is_cdn && one.request.headers.contains_key("authorization")), "{log:#?}");
        log
    }

    /// The variables that point a client at this Hub, with no token and with its cache in `hf/`.
    pub fn environment(&self, scratch: &Scratch) -> Vec<(String, String)> {
        let set =
            [("HF_ENDPOINT", &*self.url), ("NO_PROXY", "127.0.0.1")].map(|(name, value)| (name.into(), value.into()));
        private_cache(scratch).into_iter().chain(set).collect()
    }
}

/// The variables that keep a client from the user's own token and cache.
pub fn private_cache(scratch: &Scratch) -> Vec<(String, String)> {
    let unset = ["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"];
    let unset = unset.into_iter().chain(["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH"]);
    let home = ("HF_HOME".to_owned(), scratch.path("hf").display().to_string());
    unset.map(|name| (name.to_owned(), String::new())).chain([home]).collect()
}

impl State {
    fn answer(&mut self, mut request: Request, is_cdn: bool) -> Response {
        let fault = self.choose.as_mut().and_then(|choose| choose(&request, is_cdn));
        match fault {
            Some(Fault::IgnoreRange) => _ = request.headers.remove("range"),
            Some(Fault::Expire) => self.api.signature += 1,
            _ => {}
        }
        let mut response = if is_cdn { self.api.cdn(&request) } else { self.api.hub(&request) };
        match fault {
            Some(Fault::Answer(instead)) => response = instead,
            Some(Fault::CutAnswer) => response.is_cut = true,
            _ => {}
        }
        self.log.push(Exchange { request, is_cdn, answer_bytes: response.body.len() });
        response
    }
}
