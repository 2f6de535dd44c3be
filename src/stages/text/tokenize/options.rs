//! The keys of a `tokenize` stage, checked against the tokenizer that they name.

use std::fmt;

use crate::error::BoxedError;
use crate::plan::{Table, suggestion};
use crate::tokenizer::{
    self, MAX_VOCAB_SIZE, PATTERN_NAMES, ParseOptions, Pattern, PostProcessor, Tokenizer, TokenizerFile,
    TokenizerFileError, TokenizerFormat,
};

pub const KEYS: &[&str] = &[
    "op",
    "input",
    "output",
    "tokenizer",
    "revision",
    "pattern",
    "bos",
    "eos",
    "add_special_tokens",
    "special_text",
    "max_tokens",
    "count",
    "unk",
];

pub struct TokenizeOptions {
    pub tokenizer: Tokenizer,
    pub post_processor: PostProcessor,
    /// How to make the stage end each row with a token.
    pub end_token_advice: &'static str,
    pub source: TokenizerSource,
}

/// Where a tokenizer can be found again.
pub struct TokenizerSource {
    /// An absolute path, or a Hub name.
    pub location: String,
    /// For a Hub name, the commit that it resolved to.
    pub commit: Option<String>,
}

impl TokenizerSource {
    pub fn of(file: &TokenizerFile) -> Self {
        Self { location: file.location.clone(), commit: file.commit.clone() }
    }
}

impl TokenizeOptions {
    /// One more than the largest id that the stage can write.
    pub fn vocab_size(&self) -> usize {
        self.tokenizer.vocab_size().max(self.post_processor.min_vocab_size())
    }
}

/// Reports every mistake that it can find, and returns `None` if one of them leaves no usable tokenizer.
pub fn read(table: &Table) -> Option<TokenizeOptions> {
    let match_special = table.choice("special_text", &[("plain", false), ("match", true)]);
    let pattern = table.optional::<String>("pattern").map(|text| read_pattern(table, &text));
    let [bos, eos, unk] = ["bos", "eos", "unk"].map(|key| TokenName::read(table, key));
    let add_special_tokens = table.or("add_special_tokens", false);
    let max_tokens = table.optional::<usize>("max_tokens");

    let file = read_tokenizer_file(table)?;
    let options = ParseOptions { match_special, pattern: pattern.map_or(Some(None), |known| known.map(Some))? };
    let mut tokenizer = parse_tokenizer(table, &file, options)?;
    let is_crayon = matches!(tokenizer.format(), TokenizerFormat::Crayon);
    if is_crayon {
        let mut id = tokenizer::DEFAULT_UNK;
        if let Some(unk) = unk {
            let found = unk.find(tokenizer.vocab_size(), &tokenizer);
            id = found.or_else(|| unk.missing(table, format!("its ids are below {}", tokenizer.vocab_size())))?;
            tokenizer = tokenizer.with_unk(id);
        }
        record_token_equivalents(table, "unk", id, &tokenizer);
        if id == tokenizer::DEFAULT_UNK {
            table.record_equivalent_to_absent("unk");
        }
    }
    check_revision(table, &file);
    check_applies(table, &file, "pattern", matches!(tokenizer.format(), TokenizerFormat::Tiktoken), ".tiktoken ranks");
    check_applies(table, &file, "unk", is_crayon, "a Crayon vocabulary");

    let mut post_processor = if add_special_tokens {
        own_post_processor(table, &tokenizer)?
    } else {
        let [prefix, suffix] = [bos, eos].map(|name| name.and_then(|name| name.resolve(table, &tokenizer)));
        PostProcessor { prefix: Vec::from_iter(prefix), suffix: Vec::from_iter(suffix), max_text_tokens: None }
    };
    post_processor.max_text_tokens = max_tokens.and_then(|max| max_text_tokens(table, &post_processor, max));
    let end_token_advice = match add_special_tokens {
        true => {
            "the tokenizer's template adds no end token, so give `tokenize` `bos` and `eos` in place of `add_special_tokens`"
        }
        false => "give `tokenize` the model's end token as `eos`",
    };
    Some(TokenizeOptions { tokenizer, post_processor, end_token_advice, source: TokenizerSource::of(&file) })
}

/// A regular expression that could split text has some operator, so anything else, such as `gpt-3.5`, is taken for
/// a name.
fn read_pattern(table: &Table, text: &str) -> Option<Pattern> {
    if !text.contains(['\\', '[', '(', '{', '|', '+', '*', '?']) {
        return table.pick("pattern", text, &PATTERN_NAMES);
    }
    let unusable = |cause| mistake(table, "pattern", "cannot use this regular expression as `pattern`", cause);
    Pattern::for_ranks(text).map_or_else(unusable, Some)
}

pub fn read_tokenizer_file(table: &Table) -> Option<TokenizerFile> {
    // The settings record the file's contents in place of these two keys.
    let revision = table.unrecorded::<String>("revision");
    let name = table.required_item("tokenizer")?.unrecorded::<String>()?;
    let document = table.document();
    let file = TokenizerFile::read(&name, &document.resolve(&name), revision.as_deref(), &mut document.pins());
    loaded(table, file).inspect(|file| table.record_content("tokenizer", &file.bytes))
}

/// Reports a file of the model that could not be read.
pub fn loaded<T>(table: &Table, result: Result<T, TokenizerFileError>) -> Option<T> {
    result.map_err(|error| table.unreadable("tokenizer", error.title, error.cause)).ok()
}

pub fn check_revision(table: &Table, file: &TokenizerFile) {
    check_applies(table, file, "revision", file.commit.is_some(), "a Hub name");
}

/// Refuses a `key` that only another `kind` of tokenizer takes.
fn check_applies(table: &Table, file: &TokenizerFile, key: &str, applies: bool, kind: &str) {
    if table.has(key) && !applies {
        table.mistake(key, format!("`{key}` does not apply to {}", file.name), format!("it goes with {kind}"));
    }
}

pub fn parse_tokenizer(table: &Table, file: &TokenizerFile, options: ParseOptions) -> Option<Tokenizer> {
    let unusable =
        |cause: BoxedError| mistake(table, "tokenizer", format!("cannot load {}", file.name), cause.to_string());
    tokenizer::parse(&file.name, &file.bytes, options).map_or_else(unusable, Some)
}

/// The post-processor in the tokenizer's file, which `add_special_tokens` asks for.
fn own_post_processor(table: &Table, tokenizer: &Tokenizer) -> Option<PostProcessor> {
    for key in ["bos", "eos"].into_iter().filter(|key| table.has(key)) {
        let title = format!("`{key}` cannot go with `add_special_tokens`");
        table.mistake(key, title, "use either the file's template, or `bos` and `eos`");
    }
    let unusable = |cause| mistake(table, "add_special_tokens", "the tokenizer has no usable template", cause);
    tokenizer.post_processor().map_or_else(unusable, Some)
}

pub fn max_text_tokens(table: &Table, post_processor: &PostProcessor, max_tokens: usize) -> Option<usize> {
    let special = post_processor.special_tokens();
    if max_tokens <= special {
        let hint = format!("it counts the {special} special tokens too, so it must be at least {}", special + 1);
        return mistake(table, "max_tokens", "`max_tokens` leaves no room for text", hint);
    }
    Some(max_tokens - special)
}

fn mistake<T>(table: &Table, key: &str, title: impl AsRef<str>, hint: impl AsRef<str>) -> Option<T> {
    table.mistake(key, title, hint);
    None
}

/// The value of a key that names a token.
struct TokenName {
    key: &'static str,
    value: TokenValue,
}

enum TokenValue {
    Text(String),
    Id(usize),
}

impl TokenName {
    fn read(table: &Table, key: &'static str) -> Option<Self> {
        let item = table.item(key)?;
        let value = if item.is_text() { TokenValue::Text(item.get()?) } else { TokenValue::Id(item.get()?) };
        Some(Self { key, value })
    }

    fn resolve(&self, table: &Table, tokenizer: &Tokenizer) -> Option<u32> {
        let is_tiktoken = matches!(tokenizer.format(), TokenizerFormat::Tiktoken);
        // Ranks list no special tokens, so any id is allowed.
        let vocab_size = if is_tiktoken { MAX_VOCAB_SIZE as usize } else { tokenizer.vocab_size() };
        let id =
            self.find(vocab_size, tokenizer).inspect(|&id| record_token_equivalents(table, self.key, id, tokenizer));
        id.or_else(|| {
            let hint = match &self.value {
                TokenValue::Id(_) => format!("its ids are below {vocab_size}"),
                TokenValue::Text(_) if is_tiktoken => "ranks list no special tokens, so give this one's id".into(),
                TokenValue::Text(text) => suggestion(text, tokenizer.added_tokens())
                    .unwrap_or_else(|| "give one token's exact text, or its id".into()),
            };
            self.missing(table, hint)
        })
    }

    fn find(&self, vocab_size: usize, tokenizer: &Tokenizer) -> Option<u32> {
        match self.value {
            TokenValue::Text(ref text) => tokenizer.token_to_id(text),
            TokenValue::Id(id) => (id < vocab_size).then_some(id as u32),
        }
    }

    fn missing(&self, table: &Table, hint: String) -> Option<u32> {
        mistake(table, self.key, format!("the vocabulary has no {} for `{}`", self.value, self.key), hint)
    }
}

/// A token means the same whether `key` gives its id or its text. Only the texts of added tokens, and the usual
/// `<unk>` of a vocabulary that has none, can be found from an id.
fn record_token_equivalents(table: &Table, key: &str, id: u32, tokenizer: &Tokenizer) {
    table.record_equivalent(key, id);
    for text in tokenizer.added_tokens().chain(["<unk>"]).filter(|text| tokenizer.token_to_id(text) == Some(id)) {
        table.record_equivalent(key, text);
    }
}

impl fmt::Display for TokenValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => write!(f, "token `{text}`"),
            Self::Id(id) => write!(f, "id {id}"),
        }
    }
}
