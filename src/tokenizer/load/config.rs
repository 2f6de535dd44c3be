//! What `transformers` keeps beside a `tokenizer.json`: the special tokens' names, more added tokens, and chat templates.

use std::collections::BTreeMap;
use std::io;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::file::{TokenizerFile, TokenizerFileError};
use crate::plan::Pins;
use crate::store::ModelPath;

const CONFIG: &str = "tokenizer_config.json";
/// Older models name their special tokens here, and have no `added_tokens_decoder`.
const SPECIAL_TOKENS_MAP: &str = "special_tokens_map.json";
const DEFAULT_TEMPLATE: &str = "default";

type Loaded<T> = Result<T, TokenizerFileError>;

#[derive(Default)]
pub struct TokenizerConfig {
    /// The model's folder. `None` for a tokenizer that is not in one.
    folder: Option<ModelPath>,
    /// Whether the folder has either file.
    pub exists: bool,
    /// Such as `eos_token`, each with its text.
    pub named_tokens: BTreeMap<String, String>,
    /// Those of `added_tokens_decoder`, in the order of their ids.
    added_tokens: Vec<TokenEntry>,
    /// The named tokens, and those that are only listed as special.
    special_tokens: Vec<TokenEntry>,
    templates: BTreeMap<String, String>,
}

/// The text of a chat template, and its file as messages name it.
pub struct TemplateFile {
    pub name: String,
    pub source: String,
}

/// An added token as the configuration writes it, where any key may be absent. The loader's own type must refuse that,
/// as `tokenizers` does.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct TokenEntry {
    /// Loaders number the tokens themselves, but `tokenizers` wants the key.
    id: u32,
    content: String,
    single_word: bool,
    lstrip: bool,
    rstrip: bool,
    normalized: bool,
    special: bool,
}

impl TokenEntry {
    /// A special token is written as its text, or as an object.
    fn special(value: &Value) -> Option<Self> {
        let token = match value {
            Value::String(content) => Self { content: content.clone(), ..Self::default() },
            other => Self::deserialize(other).ok()?,
        };
        (!token.content.is_empty()).then_some(Self { special: true, ..token })
    }
}

impl TokenizerConfig {
    pub fn read(tokenizer: &TokenizerFile, pins: &mut Pins) -> Loaded<Self> {
        let mut config = Self { folder: tokenizer.folder.clone(), ..Self::default() };
        let main = config.read_json(CONFIG, pins)?;
        let has_added_tokens = main.as_ref().is_some_and(|keys| keys.contains_key("added_tokens_decoder"));
        let older = if has_added_tokens { None } else { config.read_json(SPECIAL_TOKENS_MAP, pins)? };
        config.exists = main.is_some() || older.is_some();
        let keys: Map<String, Value> = main.into_iter().chain(older).flatten().collect();

        let by_id = keys.get("added_tokens_decoder").map(BTreeMap::<u32, TokenEntry>::deserialize).transpose();
        let by_id = by_id.map_err(|error| config.unreadable(CONFIG, error.into()))?;
        config.added_tokens = by_id.into_iter().flatten().map(|(id, token)| TokenEntry { id, ..token }).collect();
        let extra =
            || ["extra_special_tokens", "additional_special_tokens"].into_iter().filter_map(|key| keys.get(key));
        let named = keys.iter().filter(|(key, _)| key.ends_with("_token"));
        for (name, value) in named.chain(extra().filter_map(Value::as_object).flatten()) {
            let Some(token) = TokenEntry::special(value) else { continue };
            config.named_tokens.insert(name.clone(), token.content.clone());
            config.special_tokens.push(token);
        }
        config.special_tokens.extend(extra().filter_map(Value::as_array).flatten().filter_map(TokenEntry::special));
        config.templates = templates_in(&keys);
        Ok(config)
    }

    /// The model's template for conversations with no tools.
    pub fn default_template(&self, pins: &mut Pins) -> Loaded<Option<TemplateFile>> {
        self.template("chat_template.jinja", DEFAULT_TEMPLATE, pins)
    }

    /// The template that a few models have for conversations with tools.
    pub fn tool_template(&self, pins: &mut Pins) -> Loaded<Option<TemplateFile>> {
        self.template("additional_chat_templates/tool_use.jinja", "tool_use", pins)
    }

    /// `json` is a `tokenizer.json`. Returns it with the tokens that `transformers` would add or change, if there are any.
    pub fn add_tokens_to(&self, json: &[u8]) -> Option<Vec<u8>> {
        if self.added_tokens.is_empty() && self.special_tokens.is_empty() {
            return None;
        }
        // A file that does not parse is left for the loader to report.
        let mut sections: BTreeMap<String, &RawValue> = serde_json::from_slice(json).ok()?;
        let listed: Vec<TokenEntry> = serde_json::from_str(sections.get("added_tokens")?.get()).ok()?;
        let mut tokens = listed.clone();
        let mut places = HashMap::default();
        for (place, token) in listed.iter().enumerate() {
            places.entry(&token.content).or_insert(place);
        }
        for (index, token) in self.added_tokens.iter().chain(&self.special_tokens).enumerate() {
            let place = *places.entry(&token.content).or_insert(tokens.len());
            match tokens.get_mut(place) {
                None => tokens.push(token.clone()),
                Some(known) if index < self.added_tokens.len() => *known = TokenEntry { id: known.id, ..token.clone() },
                // Naming a token as special does not change one that is already added.
                Some(_) => {}
            }
        }
        let changed = serde_json::value::to_raw_value(&tokens).ok().filter(|_| tokens != listed)?;
        sections.insert("added_tokens".to_owned(), &changed);
        serde_json::to_vec(&sections).ok()
    }

    /// A file of its own comes before the entry of this `name` in the configuration.
    fn template(&self, file: &str, name: &str, pins: &mut Pins) -> Loaded<Option<TemplateFile>> {
        Ok(match self.read_text(file, pins)? {
            Some(source) => Some(TemplateFile { name: self.name_of(file), source }),
            None => self
                .templates
                .get(name)
                .map(|source| TemplateFile { name: self.name_of(CONFIG), source: source.clone() }),
        })
    }

    fn read_json(&self, file: &str, pins: &mut Pins) -> Loaded<Option<Map<String, Value>>> {
        let parsed = self.read_text(file, pins)?.map(|text| serde_json::from_str(&text));
        parsed.transpose().map_err(|error| self.unreadable(file, error.into()))
    }

    fn read_text(&self, file: &str, pins: &mut Pins) -> Loaded<Option<String>> {
        let Some(folder) = &self.folder else { return Ok(None) };
        let text = folder.join(file).read_if_present(pins).and_then(|bytes| bytes.map(|it| text_of(&it)).transpose());
        text.map_err(|cause| self.unreadable(file, cause))
    }

    fn name_of(&self, file: &str) -> String {
        self.folder.as_ref().map_or(file.to_owned(), |folder| folder.join(file).to_string())
    }

    fn unreadable(&self, file: &str, cause: io::Error) -> TokenizerFileError {
        TokenizerFileError { title: format!("cannot read {}", self.name_of(file)), cause }
    }
}

impl TemplateFile {
    /// A file of Jinja, or one of JSON with the key `chat_template`.
    pub fn parse(name: String, bytes: &[u8]) -> io::Result<Self> {
        let mut source = text_of(bytes)?;
        if name.ends_with(".json") {
            let found = templates_in(&serde_json::from_str(&source)?).remove(DEFAULT_TEMPLATE);
            source = found.ok_or_else(|| io::Error::other("it has no `chat_template`"))?;
        }
        Ok(Self { name, source })
    }
}

/// `chat_template` is one template, or a list of named ones.
fn templates_in(keys: &Map<String, Value>) -> BTreeMap<String, String> {
    let named = |entry: &Value| Some((entry["name"].as_str()?.to_owned(), entry["template"].as_str()?.to_owned()));
    match keys.get("chat_template") {
        Some(Value::String(source)) => [(DEFAULT_TEMPLATE.to_owned(), source.clone())].into(),
        Some(Value::Array(entries)) => entries.iter().filter_map(named).collect(),
        _ => BTreeMap::new(),
    }
}

fn text_of(bytes: &[u8]) -> io::Result<String> {
    crate::unicode::decode(bytes).ok_or_else(|| io::Error::other("it is not UTF-8 text"))
}
