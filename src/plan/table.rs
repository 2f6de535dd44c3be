//! Typed access to one table of a pipeline file.
//!
//! A getter that meets a wrong value reports it, and returns `None` or the default. So read every key before the first
//! `?`, and the user sees all mistakes at once. Each value that is read is added to the run's settings, unless it is
//! read with [`Table::unrecorded`].

use std::fmt::Display;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::LazyLock;

use serde::de::{DeserializeOwned, IntoDeserializer};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::document::{Located, TomlDocument, content_hash, list_choices, suggestion};

impl TomlDocument<'_> {
    /// The file's top-level table.
    pub fn root(&self) -> Table<'_> {
        Table::new(self, self.root_entries(), 0..0, String::new())
    }
}

pub struct Table<'a> {
    document: &'a TomlDocument<'a>,
    entries: &'a DeTable<'a>,
    span: Range<usize>,
    /// The dotted key of this table, such as `stage.1`.
    name: String,
}

impl<'a> Table<'a> {
    fn new(document: &'a TomlDocument<'a>, entries: &'a DeTable<'a>, span: Range<usize>, name: String) -> Self {
        Self { document, entries, span, name }
    }

    pub fn document(&self) -> &'a TomlDocument<'a> {
        self.document
    }

    /// Reports each key that is not one of `known`.
    pub fn allow(&self, known: &[&str]) {
        self.allow_reported(known, &[]);
    }

    /// Like [`Table::allow`], for a table whose unknown keys in `reported` have had a better hint.
    pub fn allow_reported(&self, known: &[&str], reported: &[&str]) {
        for key in self.keys().filter(|key| !known.contains(key) && !reported.contains(key)) {
            let hint = suggestion(key, known.iter().copied());
            self.unknown_key(key, hint.unwrap_or_else(|| format!("the keys here are {}", known.join(", "))));
        }
    }

    pub fn unknown_key(&self, key: &str, hint: String) {
        let span = self.entries.get_key_value(key).map_or(self.span.clone(), |(key, _)| key.span());
        self.document.mistake(span, format!("unknown key `{key}`"), hint);
    }

    pub fn keys(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.entries.keys().map(|key| key.get_ref().as_ref())
    }

    pub fn keys_as_written(&self) -> Vec<&'a str> {
        let mut keys = Vec::from_iter(self.entries.keys());
        keys.sort_by_key(|key| key.span().start);
        keys.into_iter().map(|key| key.get_ref().as_ref()).collect()
    }

    pub fn has(&self, key: &str) -> bool {
        self.entries.contains_key(key)
    }

    /// The place of `key`'s value in the file, or that of the table if the key is missing.
    pub fn span(&self, key: &str) -> Range<usize> {
        self.entries.get(key).map_or(self.span.clone(), Spanned::span)
    }

    pub fn mistake(&self, key: &str, title: impl AsRef<str>, hint: impl AsRef<str>) {
        self.document.mistake(self.span(key), title, hint);
    }

    /// The value of `key`, not yet given a type.
    pub fn item(&self, key: &str) -> Option<Item<'a>> {
        let value = self.entries.get(key)?;
        Some(Item { document: self.document, value, key: key.to_owned(), name: self.dotted(key) })
    }

    /// Like [`Table::item`], but a missing key is a mistake.
    pub fn required_item(&self, key: &str) -> Option<Item<'a>> {
        if !self.has(key) {
            self.mistake(key, format!("`{key}` is missing"), format!("add `{key} = …` here"));
        }
        self.item(key)
    }

    /// The table under `key`, or an empty table if the key is missing.
    pub fn table_or_empty(&self, key: &str) -> Table<'a> {
        let empty = || Table { span: self.span(key), name: self.dotted(key), ..self.empty() };
        self.item(key).and_then(|item| item.table()).unwrap_or_else(empty)
    }

    /// This table without its keys, in which every setting has its default.
    pub fn empty(&self) -> Table<'a> {
        static EMPTY: LazyLock<DeTable<'static>> = LazyLock::new(DeTable::new);
        Table::new(self.document, &EMPTY, self.span.clone(), self.name.clone())
    }

    /// The same table, whose settings have keys that start with `name`.
    pub fn recording_under(self, name: String) -> Self {
        Self { name, ..self }
    }

    pub fn optional<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        self.item(key)?.get()
    }

    pub fn required<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        self.required_item(key)?.get()
    }

    /// Reads a key without adding it to the settings. Use it if the key does not affect results, or if the caller adds
    /// it in another form.
    pub fn unrecorded<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        self.item(key)?.unrecorded()
    }

    /// The value of `key`, or `default`. Writing the default in the file gives the same settings as leaving the key
    /// out.
    pub fn or<T: DeserializeOwned + PartialEq>(&self, key: &str, default: T) -> T {
        self.unrecorded::<T>(key).filter(|value| *value != default).and_then(|_| self.optional(key)).unwrap_or(default)
    }

    /// Reads a key whose value is one of a few words. The first choice is the default.
    pub fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> T {
        let word: String = self.or(key, choices[0].0.to_owned());
        self.pick(key, &word, choices).unwrap_or(choices[0].1)
    }

    /// Looks up `word`, which is the value of `key`, among `choices`. An unknown word is a mistake.
    pub fn pick<T: Copy>(&self, key: &str, word: &str, choices: &[(&str, T)]) -> Option<T> {
        let found = choices.iter().find(|(name, _)| *name == word);
        if found.is_none() {
            let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
            self.mistake(key, format!("unknown {key} `{word}`"), format!("use one of {}", list_choices(word, &names)));
        }
        found.map(|(_, value)| *value)
    }

    /// Reads a required path. The path is not a setting, so pass the contents of the file to [`Table::record_content`].
    pub fn path(&self, key: &str) -> Option<PathBuf> {
        Some(self.document.resolve(&self.required_item(key)?.unrecorded::<String>()?))
    }

    pub fn record_content(&self, key: &str, bytes: &[u8]) {
        self.record(key, content_hash(bytes));
    }

    /// Adds a setting that affects results.
    pub fn record(&self, key: &str, value: impl Display) {
        self.document.record(self.dotted(key), value.to_string());
    }

    /// Notes that writing `value` for `key` would give the same output as what the file has.
    pub fn record_equivalent(&self, key: &str, value: impl Into<serde_json::Value>) {
        self.document.record_equivalent(self.dotted(key), Some(value.into().to_string()));
    }

    /// Notes that leaving `key` out would give the same output as what the file has.
    pub fn record_equivalent_to_absent(&self, key: &str) {
        self.document.record_equivalent(self.dotted(key), None);
    }

    fn dotted(&self, key: &str) -> String {
        if self.name.is_empty() { key.to_owned() } else { format!("{}.{key}", self.name) }
    }
}

/// A value in a table or a list, for keys that take more than one form.
#[derive(Clone)]
pub struct Item<'a> {
    document: &'a TomlDocument<'a>,
    value: &'a Spanned<DeValue<'a>>,
    /// The nearest key, for messages.
    key: String,
    name: String,
}

impl<'a> Item<'a> {
    pub fn mistake(&self, title: impl AsRef<str>, hint: impl AsRef<str>) {
        self.document.mistake(self.value.span(), title, hint);
    }

    pub fn span(&self) -> Range<usize> {
        self.value.span()
    }

    pub fn is_text(&self) -> bool {
        self.value.get_ref().is_str()
    }

    pub fn is_list(&self) -> bool {
        self.value.get_ref().is_array()
    }

    pub fn is_table(&self) -> bool {
        self.value.get_ref().is_table()
    }

    pub fn get<T: DeserializeOwned>(&self) -> Option<T> {
        let value = self.unrecorded()?;
        // The setting is the value as JSON, so that quoting and spacing do not change it. Floats are formatted
        // directly, because JSON has no infinities.
        let canonical = match self.value.get_ref().as_float() {
            Some(_) => self.unrecorded::<f64>()?.to_string(),
            None => self.unrecorded::<serde_json::Value>()?.to_string(),
        };
        self.document.record(self.name.clone(), canonical);
        Some(value)
    }

    pub fn located<T: DeserializeOwned>(&self) -> Option<Located<T>> {
        Some(Located { value: self.get()?, span: self.value.span() })
    }

    pub fn unrecorded<T: DeserializeOwned>(&self) -> Option<T> {
        T::deserialize(self.value.clone().into_deserializer())
            .map_err(|error| self.wrong_type(plain_words(error.message())))
            .ok()
    }

    pub fn table(&self) -> Option<Table<'a>> {
        let Some(entries) = self.value.get_ref().as_table() else {
            self.wrong_type(format!("expected a table, found {}", self.value.get_ref().type_str()));
            return None;
        };
        Some(Table::new(self.document, entries, self.value.span(), self.name.clone()))
    }

    /// A list's entries. In the keys of the settings they are numbered from 1.
    pub fn list(&self) -> Option<Vec<Item<'a>>> {
        let Some(entries) = self.value.get_ref().as_array() else {
            self.wrong_type(format!("expected a list, found {}", self.value.get_ref().type_str()));
            return None;
        };
        let item =
            |(value, number)| Item { value, key: self.key.clone(), name: format!("{}.{number}", self.name), ..*self };
        Some(entries.iter().zip(1..).map(item).collect())
    }

    /// A list of names, none of which may come twice.
    pub fn column_names(&self) -> Option<Vec<Located<String>>> {
        let mut names: Vec<Located<String>> = Vec::new();
        for entry in self.list()? {
            let Some(name) = entry.located::<String>() else { continue };
            if names.iter().any(|other| other.value == name.value) {
                entry.mistake(format!("column `{}` is named twice", name.value), "remove this one");
            }
            names.push(name);
        }
        Some(names)
    }

    fn wrong_type(&self, hint: String) {
        self.mistake(format!("`{}` has a wrong value", self.key), hint);
    }
}

/// Rewrites a message from serde, whose names for Rust types mean nothing to the author of a pipeline file.
fn plain_words(message: &str) -> String {
    const WORDS: [(&[&str], &str); 4] = [
        (&["usize", "u64", "u32"], "a whole number, 0 or more"),
        (&["i64", "i32"], "a whole number"),
        (&["f64", "f32"], "a number"),
        (&["a sequence"], "a list"),
    ];
    let Some((found, expected)) = message.rsplit_once(", expected ") else { return message.to_owned() };
    let plain = WORDS.iter().find(|(types, _)| types.contains(&expected)).map_or(expected, |(_, plain)| plain);
    format!("expected {plain}, found {}", found.split_once(": ").map_or(found, |(_, value)| value))
}
