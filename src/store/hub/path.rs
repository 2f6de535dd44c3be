//! The name of a file or folder on the Hub, spelled as `huggingface_hub`'s `HfFileSystem` spells it.

use std::fmt::{self, Display};
use std::io::{self, ErrorKind};
use std::sync::Arc;

use percent_encoding::percent_decode_str;

use crate::cancel::Cancel;
use crate::store::slash_path;

const DEFAULT_REVISION: &str = "main";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RepoKind {
    Model,
    Dataset,
}

impl RepoKind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::Dataset => "dataset",
        }
    }
}

/// A repository at one revision.
#[derive(Clone, Debug)]
pub struct Repo {
    pub kind: RepoKind,
    /// `OWNER/NAME`. A few old models have no owner.
    pub name: String,
    /// The branch, tag or commit, if the user wrote one.
    written_revision: Option<String>,
    /// What the revision resolved to.
    commit: Option<String>,
}

impl Repo {
    /// The path of its page on the Hub, such as `datasets/OWNER/NAME`.
    pub fn page(&self) -> String {
        match self.kind {
            RepoKind::Model => self.name.clone(),
            RepoKind::Dataset => format!("datasets/{}", self.name),
        }
    }

    pub fn revision(&self) -> &str {
        self.written_revision.as_deref().unwrap_or(DEFAULT_REVISION)
    }

    /// The revision that requests name: the commit, once that is known.
    pub fn version(&self) -> &str {
        self.commit.as_deref().unwrap_or(self.revision())
    }

    /// The key under which an output folder remembers the revision's commit. `purpose` keeps inputs apart from models.
    pub fn pin_key(&self, purpose: &str) -> String {
        format!("{purpose}:{}@{}", self.page(), self.revision())
    }
}

/// Two paths are equal if they are written alike, whether or not their commit is known.
#[derive(Clone, Debug)]
pub struct HubPath {
    pub(super) repo: Arc<Repo>,
    /// Has no slash at either end, and is empty for the repository itself.
    pub path: String,
    /// Interrupts the requests for this path, and for every path derived from it.
    pub(super) cancel: Cancel,
}

impl HubPath {
    /// Parses what follows `hf://`. No message repeats the URL, which may hold a secret.
    pub fn parse(text: &str) -> io::Result<Self> {
        let (kind, rest) = match text.split_once('/') {
            Some(("datasets", rest)) => (RepoKind::Dataset, rest),
            Some(("models", rest)) => (RepoKind::Model, rest),
            Some((other @ ("spaces" | "buckets" | "kernels"), _)) => {
                return Err(invalid(format!("the Hub's {other} are not supported, only its datasets and models")));
            }
            _ => (RepoKind::Model, text),
        };
        let (owner, rest) = rest.split_once('/').unwrap_or((rest, ""));
        let (name, rest) = rest.split_at(rest.find(['@', '/']).unwrap_or(rest.len()));
        if !is_safe_name(owner) || !is_safe_name(name) {
            return Err(invalid(
                "a Hub URL is hf://datasets/OWNER/NAME[@REVISION]/PATH, or hf://OWNER/NAME[@REVISION]/PATH for a \
                 model; a token goes in HF_TOKEN",
            ));
        }
        let root = Self::of_repo(kind, format!("{owner}/{name}"));
        let (root, path) = match rest.strip_prefix('@').map(split_revision) {
            Some((revision, path)) => (root.with_revision(&percent_decode_str(revision).decode_utf8_lossy())?, path),
            None => (root, rest),
        };
        let parsed = root.join(path);
        if parsed.path.is_empty() || slash_path::is_plain(&parsed.path) {
            return Ok(parsed);
        }
        Err(invalid("a path on the Hub cannot have `.` or `..` in it"))
    }

    /// The top folder of a model. `name` must pass [`is_repo_name`].
    pub fn of_model(name: &str) -> Self {
        Self::of_repo(RepoKind::Model, name.to_owned())
    }

    fn of_repo(kind: RepoKind, name: String) -> Self {
        let repo = Arc::new(Repo { kind, name, written_revision: None, commit: None });
        Self { repo, path: String::new(), cancel: Cancel::default() }
    }

    /// Fails if the path has a revision already.
    pub fn with_revision(&self, revision: &str) -> io::Result<Self> {
        if !revision.split('/').all(is_safe_name) {
            return Err(invalid(format!("`{revision}` is not the name of a branch, tag or commit")));
        }
        if self.repo.written_revision.is_some() {
            return Err(invalid("it has a revision after `@` already; remove `revision`"));
        }
        Ok(self.with_repo(|repo| repo.written_revision = Some(revision.to_owned())))
    }

    /// The same path, which is shown as before but is read at `commit`.
    pub(super) fn at(&self, commit: &str) -> Self {
        self.with_repo(|repo| repo.commit = Some(commit.to_owned()))
    }

    /// The URL of this path at `commit`.
    pub fn url_at(&self, commit: &str) -> String {
        self.with_repo(|repo| repo.written_revision = Some(commit.to_owned())).to_string()
    }

    fn with_repo(&self, change: impl FnOnce(&mut Repo)) -> Self {
        let mut changed = self.clone();
        change(Arc::make_mut(&mut changed.repo));
        changed
    }

    /// Another path in the same repository.
    pub fn with_path(&self, path: impl Into<String>) -> Self {
        Self { repo: self.repo.clone(), path: path.into(), cancel: self.cancel.clone() }
    }

    pub fn with_cancel(&self, cancel: &Cancel) -> Self {
        Self { cancel: cancel.clone(), ..self.clone() }
    }

    pub fn join(&self, name: &str) -> Self {
        self.with_path(slash_path::join(&self.path, name))
    }

    /// The path below `folder`, or `None` if this path is not in it.
    pub fn relative_to(&self, folder: &Self) -> Option<&str> {
        let (ours, theirs) = (&self.repo, &folder.repo);
        let is_same_tree = (ours.kind, &ours.name, ours.revision()) == (theirs.kind, &theirs.name, theirs.revision());
        slash_path::below(&folder.path, &self.path).filter(|_| is_same_tree)
    }
}

impl PartialEq for HubPath {
    fn eq(&self, other: &Self) -> bool {
        self.relative_to(other) == Some("")
    }
}

impl Eq for HubPath {}

impl Display for HubPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "hf://{}", self.repo.page())?;
        // The default is left out, so that writing `@main` changes no output's name.
        match self.repo.revision() {
            DEFAULT_REVISION => {}
            revision if split_revision(revision).0 == revision => write!(f, "@{revision}")?,
            revision => write!(f, "@{}", revision.replace('/', "%2F"))?,
        }
        if self.path.is_empty() { Ok(()) } else { write!(f, "/{}", self.path) }
    }
}

/// Splits `REVISION/PATH`. A revision ends at the first slash, except for the Hub's own refs.
fn split_revision(text: &str) -> (&str, &str) {
    let start = ["refs/convert/", "refs/pr/"].into_iter().find(|refs| text.starts_with(refs)).map_or(0, str::len);
    text.split_at(text[start..].find('/').map_or(text.len(), |slash| start + slash))
}

pub(super) fn invalid(text: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, text.into())
}

/// Whether `name` has the form `NAME` or `OWNER/NAME`.
pub fn is_repo_name(name: &str) -> bool {
    name.split('/').count() <= 2 && name.split('/').all(is_safe_name)
}

/// Whether `name` is safe in a URL and as one component of a path.
pub fn is_safe_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.+".contains(&byte);
    !name.is_empty() && !name.starts_with('.') && name.bytes().all(is_allowed)
}

pub fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && revision.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_split_as_in_huggingface_hub_and_print_as_they_parse() {
        for (text, page, revision, path) in [
            ("datasets/o/n", "datasets/o/n", "main", ""),
            ("datasets/o/n/data//a@1.jsonl/", "datasets/o/n", "main", "data/a@1.jsonl"),
            ("datasets/o/n@v1.0/data/*", "datasets/o/n", "v1.0", "data/*"),
            (
                "datasets/o/n@refs/convert/parquet/default/train",
                "datasets/o/n",
                "refs/convert/parquet",
                "default/train",
            ),
            ("datasets/o/n@refs%2Fconvert%2Fparquet/default", "datasets/o/n", "refs/convert/parquet", "default"),
            ("datasets/o/n@refs/pr/12", "datasets/o/n", "refs/pr/12", ""),
            ("o/n@feature%2Fx/a%20b", "o/n", "feature/x", "a%20b"),
            ("models/o/n@feature/x", "o/n", "feature", "x"),
        ] {
            let parsed = HubPath::parse(text).unwrap();
            assert_eq!((&*parsed.repo.page(), parsed.repo.revision(), &*parsed.path), (page, revision, path));
            assert_eq!(HubPath::parse(parsed.to_string().strip_prefix("hf://").unwrap()).unwrap(), parsed);
        }
        for text in ["", "gpt2", "datasets/o", "datasets/*/n", "o/n@", "o/n@../x", "o/n/../x", "u:t@o/n", "spaces/o/n"]
        {
            assert!(HubPath::parse(text).is_err(), "{text}");
        }
    }
}
