//! A pipeline file's text, with the mistakes and settings found while reading it.

use std::cell::{RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use toml::de::{DeTable, DeValue};

use super::{Interpreter, Pins};
use crate::error::{Error, Result, printable};

/// The settings that affect results, by dotted key, such as `stage.1.eos`. A file is represented by the hash of its
/// contents. Defaults are left out, so that a key added in a later release changes no fingerprint.
pub type Settings = BTreeMap<String, String>;

/// Other ways to write a setting that give the same output, as pairs of a dotted key and a value. `None` stands for
/// leaving the key out. A run accepts an output folder whose stored [`Settings`] differ from its own only in these ways.
pub type EquivalentSettings = BTreeSet<(String, Option<String>)>;

/// A value, and the byte range where it is written in the pipeline file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Located<T> {
    pub value: T,
    pub span: Range<usize>,
}

#[derive(PartialEq)]
struct Mistake {
    span: Range<usize>,
    title: String,
    hint: String,
}

/// A parsed pipeline file. Reading it through [`TomlDocument::root`] collects its mistakes and its settings here.
pub struct TomlDocument<'a> {
    path: &'a Path,
    text: &'a str,
    /// Whether the text was written from a Python dict. Its lines then mean nothing to the user, so mistakes name keys.
    is_from_dict: bool,
    interpreter: Option<&'a dyn Interpreter>,
    root: DeTable<'a>,
    mistakes: RefCell<Vec<Mistake>>,
    settings: RefCell<Settings>,
    equivalent_settings: RefCell<EquivalentSettings>,
    pins: RefCell<Pins>,
    /// An error for each of `mistakes` that is only due to an outage.
    outages: RefCell<Vec<Error>>,
}

impl<'a> TomlDocument<'a> {
    /// `path` is where the text came from: relative paths start from its folder.
    pub fn parse(path: &'a Path, text: &'a str) -> Result<Self> {
        let mut document = Self {
            path,
            text,
            is_from_dict: false,
            interpreter: None,
            root: DeTable::new(),
            mistakes: RefCell::default(),
            settings: RefCell::default(),
            equivalent_settings: RefCell::default(),
            pins: RefCell::default(),
            outages: RefCell::default(),
        };
        match DeTable::parse(text) {
            Ok(root) => document.root = root.into_inner(),
            Err(error) => {
                let span = error.span().unwrap_or(0..0);
                let is_escape = text.get(..span.start).is_some_and(|before| before.ends_with('\\'));
                let advice = if is_escape { "; to keep backslashes as they are, put the text between '''" } else { "" };
                document.mistake(span, "this is not valid TOML", format!("{}{advice}", error.message()));
            }
        }
        document.check()?;
        Ok(document)
    }

    pub fn with_python(self, interpreter: Option<&'a dyn Interpreter>, is_from_dict: bool) -> Self {
        Self { interpreter, is_from_dict, ..self }
    }

    pub fn interpreter(&self) -> Option<&'a dyn Interpreter> {
        self.interpreter
    }

    /// The whole file, which spans are ranges of.
    pub fn text(&self) -> &'a str {
        self.text
    }

    pub(super) fn root_entries(&self) -> &DeTable<'a> {
        &self.root
    }

    /// Notes a mistake. `title` says what is wrong, and `hint` how to fix it.
    pub fn mistake(&self, span: Range<usize>, title: impl AsRef<str>, hint: impl AsRef<str>) {
        let mistake = Mistake { span, title: printable(title.as_ref()), hint: printable(hint.as_ref()) };
        let mut mistakes = self.mistakes.borrow_mut();
        if !mistakes.contains(&mistake) {
            mistakes.push(mistake);
        }
    }

    /// Notes that the last mistake is due to an outage. If all are, [`Self::check`] does not blame the file.
    pub(super) fn blame_outage(&self, error: Error) {
        self.outages.borrow_mut().push(error);
    }

    /// The versions that earlier runs pinned. A stage uses the ones that are here, and adds those that it resolves.
    pub fn pins(&self) -> RefMut<'_, Pins> {
        self.pins.borrow_mut()
    }

    /// Fails with every mistake so far, in the order of the file.
    pub fn check(&self) -> Result<()> {
        let mut mistakes = self.mistakes.borrow_mut();
        let outages = self.outages.borrow();
        if let Some(first) = outages.first().filter(|_| outages.len() >= mistakes.len()) {
            return Err(first.clone());
        }
        mistakes.sort_by_key(|mistake| mistake.span.start);
        let reports: Vec<String> = mistakes.iter().map(|mistake| self.render(mistake)).collect();
        if reports.is_empty() { Ok(()) } else { Err(Error::Pipeline(reports.join("\n\n"))) }
    }

    /// Resolves a path from the file. `~` is the home folder, and a relative path starts from the file's folder.
    pub fn resolve(&self, as_written: &str) -> PathBuf {
        let (base, rest) = expand_home(self.folder(), as_written);
        base.join(rest)
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    pub fn settings(&self) -> Settings {
        self.settings.borrow().clone()
    }

    pub fn equivalent_settings(&self) -> EquivalentSettings {
        self.equivalent_settings.borrow().clone()
    }

    pub(super) fn record_equivalent(&self, key: String, value: Option<String>) {
        self.equivalent_settings.borrow_mut().insert((key, value));
    }

    pub(super) fn record(&self, key: String, value: String) {
        self.settings.borrow_mut().insert(key, value);
    }

    fn render(&self, mistake: &Mistake) -> String {
        let Mistake { span, title, hint } = mistake;
        let report = if self.is_from_dict {
            // The whole document has the empty span.
            let keys = subscripts_of_table(&self.root, span).filter(|_| !span.is_empty());
            format!("error: {title}\n --> pipeline{}: {hint}", keys.unwrap_or_default())
        } else {
            let path = printable(&self.path.display().to_string());
            let annotation = AnnotationKind::Primary.span(span.clone()).label(hint);
            let snippet = Snippet::source(self.text).path(&path).annotation(annotation);
            Renderer::plain().render(&[Level::ERROR.primary_title(title).element(snippet)])
        };
        // In the lines that it quotes, the renderer replaces only the ASCII control characters. TOML allows the others.
        report.split('\n').map(printable).collect::<Vec<_>>().join("\n")
    }
}

/// The way to the innermost key or value that holds `span`, as in `["stage"][0]["input"]`. All tables must be inline.
fn subscripts_of_table(table: &DeTable, span: &Range<usize>) -> Option<String> {
    let (key, value) =
        table.iter().find(|(key, value)| key.span().start <= span.start && span.start < value.span().end)?;
    Some(format!("[{:?}]{}", key.get_ref(), subscripts(value.get_ref(), span).unwrap_or_default()))
}

fn subscripts(value: &DeValue, span: &Range<usize>) -> Option<String> {
    let DeValue::Array(items) = value else { return subscripts_of_table(value.as_table()?, span) };
    let index = items.iter().position(|item| item.span().contains(&span.start))?;
    Some(format!("[{index}]{}", subscripts(items[index].get_ref(), span).unwrap_or_default()))
}

/// Splits a path into the folder that it starts from and the rest. The folder is the home folder for `~`, and otherwise
/// `base`.
pub fn expand_home<'a>(base: &Path, as_written: &'a str) -> (PathBuf, &'a str) {
    let below_home = if as_written == "~" { Some("") } else { as_written.strip_prefix("~/") };
    std::env::home_dir().zip(below_home).unwrap_or_else(|| (base.to_owned(), as_written))
}

/// The hash that represents a file's contents in the [`Settings`].
pub fn content_hash(bytes: &[u8]) -> String {
    format!("xxh3:{:032x}", twox_hash::XxHash3_128::oneshot(bytes))
}

/// Returns a hint such as "did you mean `text`?", if one of `known` is close to `name`.
pub fn suggestion<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let distance = |other: &str| strsim::damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase());
    let nearest = known.into_iter().min_by_key(|other| distance(other))?;
    let close =
        distance(nearest) <= name.chars().count().div_ceil(3) || nearest.contains(name) || name.contains(nearest);
    close.then(|| format!("did you mean `{nearest}`?"))
}

/// The [`suggestion`] as a clause to end a hint with, or nothing.
pub fn suggestion_clause<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    suggestion(name, known).map_or(String::new(), |hint| format!("; {hint}"))
}

/// Lists `known` for a hint, followed by the [`suggestion`] for `name` if there is one.
pub fn list_choices(name: &str, known: &[&str]) -> String {
    known.join(", ") + &suggestion_clause(name, known.iter().copied())
}
