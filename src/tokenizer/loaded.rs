//! A loaded tokenizer of any format. It hides from its users which engine runs it.

use std::sync::Arc;

use super::cpu::{self, CpuEngine};
use super::encoder::RowEncoder;
use super::gpu::{self, GpuTokenizer};
use super::hf::{self, HfEngine};
use super::post_processor::PostProcessor;
use super::spec::{Model, PreTokenizer, Spec, SubwordSpec};
use super::special_text::SpecialText;
use super::token_text;
use super::trie::Trie;
use crate::batch::DType;
use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::gpu::Gpu;

/// The id that a trie gives for a byte that starts no token, unless [`Tokenizer::with_unk`] sets another. Crayon uses
/// the same.
pub const DEFAULT_UNK: u32 = 1;

/// A tokenizer that all threads share.
pub struct Tokenizer {
    engine: TokenizerEngine,
    vocab_size: usize,
    /// Each added token's text, as the file writes it, and its id.
    added_tokens: Vec<(String, u32)>,
    special_tokens: Vec<String>,
    special_text: Arc<SpecialText>,
    format: TokenizerFormat,
}

enum TokenizerEngine {
    Native(Arc<CpuEngine>),
    Hf(HfEngine),
}

/// The kind of file that a tokenizer came from.
pub enum TokenizerFormat {
    Json {
        post_processor: serde_json::Value,
    },
    /// Such a file lists no special tokens, although the models that use it have them.
    Tiktoken,
    Crayon,
}

/// Construction.
impl Tokenizer {
    pub(super) fn from_subword(
        mut spec: SubwordSpec,
        added_tokens: Vec<(String, u32)>,
        format: TokenizerFormat,
    ) -> Self {
        spec.vocab.shrink_to_fit();
        let vocab_size = added_tokens.iter().map(|&(_, id)| id as usize + 1).fold(spec.vocab.len(), usize::max);
        let engine = TokenizerEngine::Native(Arc::new(CpuEngine::new(Spec::Subword(Box::new(spec)))));
        Self { added_tokens, ..Self::new(engine, vocab_size, format) }
    }

    pub(super) fn from_trie(trie: Trie) -> Self {
        Self::from_shared_trie(Arc::new(trie), DEFAULT_UNK)
    }

    pub(super) fn from_hf(engine: HfEngine, format: TokenizerFormat) -> Self {
        let vocab_size = engine.vocab_size();
        Self::new(TokenizerEngine::Hf(engine), vocab_size, format)
    }

    pub(super) fn with_special_tokens(self, special_tokens: Vec<String>, unmatched: SpecialText) -> Self {
        Self { special_tokens, special_text: Arc::new(unmatched), ..self }
    }

    /// Sets the id that a trie gives for a byte that starts no token. Other tokenizers are returned unchanged.
    pub fn with_unk(self, unk: u32) -> Self {
        match &self.engine {
            TokenizerEngine::Native(engine) if let Spec::Trie { trie, .. } = engine.spec() => {
                Self::from_shared_trie(Arc::clone(trie), unk)
            }
            _ => self,
        }
    }

    fn from_shared_trie(trie: Arc<Trie>, unk: u32) -> Self {
        let vocab_size = trie.vocab_size().max(unk as usize + 1);
        let engine = TokenizerEngine::Native(Arc::new(CpuEngine::new(Spec::Trie { trie, unk })));
        Self::new(engine, vocab_size, TokenizerFormat::Crayon)
    }

    fn new(engine: TokenizerEngine, vocab_size: usize, format: TokenizerFormat) -> Self {
        let (added_tokens, special_tokens, special_text) = Default::default();
        Self { engine, vocab_size, added_tokens, special_tokens, special_text, format }
    }
}

/// The vocabulary.
impl Tokenizer {
    pub fn format(&self) -> &TokenizerFormat {
        &self.format
    }

    /// One more than the largest id.
    pub fn vocab_size(&self) -> usize {
        self.vocab_size
    }

    /// The texts of the added tokens. There are none for a tokenizer that the `tokenizers` crate runs.
    pub fn added_tokens(&self) -> impl Iterator<Item = &str> + Clone {
        self.added_tokens.iter().map(|(text, _)| text.as_str())
    }

    pub fn special_tokens(&self) -> &[String] {
        &self.special_tokens
    }

    /// `None` for a trie, and for a tokenizer that the `tokenizers` crate runs.
    pub(super) fn subword_spec(&self) -> Option<&SubwordSpec> {
        match &self.engine {
            TokenizerEngine::Native(engine) if let Spec::Subword(spec) = engine.spec() => Some(spec),
            _ => None,
        }
    }

    /// The special tokens that are encoded as ordinary text.
    pub fn special_text(&self) -> &SpecialText {
        &self.special_text
    }

    /// The id of a token, given as its file writes it or, in a byte-level vocabulary, as the text that it matches.
    pub fn token_to_id(&self, text: &str) -> Option<u32> {
        let added = self.added_tokens.iter().find(|(name, _)| name == text).map(|&(_, id)| id);
        added.or_else(|| match &self.engine {
            TokenizerEngine::Hf(engine) => engine.token_to_id(text),
            TokenizerEngine::Native(engine) => match engine.spec() {
                Spec::Trie { trie, .. } => trie.get(text.as_bytes()),
                Spec::Subword(spec) => {
                    let find = |bytes: &[u8]| spec.vocab.iter().filter(|&(_, token)| token == bytes).last();
                    let escapes_bytes = matches!(spec.pre_tokenizer, PreTokenizer::ByteLevel { .. })
                        && matches!(self.format, TokenizerFormat::Json { .. });
                    let mut bytes = Vec::new();
                    let decoded = token_text::decode_byte_level(text, &mut bytes).filter(|_| escapes_bytes);
                    decoded.and_then(find).or_else(|| find(text.as_bytes())).map(|(id, _)| id)
                }
            },
        })
    }

    /// The special tokens that the file's own post-processor puts around a text. The error says why there are none.
    pub fn post_processor(&self) -> Result<PostProcessor, String> {
        match &self.format {
            TokenizerFormat::Json { post_processor } => PostProcessor::from_json(post_processor),
            _ => Err("only a tokenizer.json has one".into()),
        }
    }

    /// The text that each token stands for, by id.
    pub fn decoded_vocabulary(&self) -> Vec<Vec<u8>> {
        let tokens = match &self.engine {
            TokenizerEngine::Hf(engine) => engine.decoded_tokens(),
            TokenizerEngine::Native(engine) => match engine.spec() {
                Spec::Trie { trie, .. } => trie.tokens(),
                Spec::Subword(spec) => spec.vocab.iter().map(|(id, token)| (id, decode_token(spec, token))).collect(),
            },
        };
        let added = self.added_tokens.iter().map(|(text, id)| (*id, text.clone().into_bytes()));
        let mut by_id = vec![Vec::new(); self.vocab_size];
        for (id, text) in tokens.into_iter().chain(added) {
            by_id[id as usize] = text;
        }
        by_id
    }
}

/// Encoding.
impl Tokenizer {
    /// The engine's name in `--json`, and why the tokenizer has that engine.
    pub fn engine_and_reason(&self) -> (&'static str, String) {
        let spec = match &self.engine {
            TokenizerEngine::Hf(engine) => return ("tokenizers", engine.reason().to_owned()),
            TokenizerEngine::Native(engine) => engine.spec(),
        };
        let Spec::Subword(spec) = spec else { return ("native", "a trie, matched greedily".into()) };
        let family = match (&spec.model, spec.pre_tokenizer) {
            (Model::Bpe(_), PreTokenizer::ByteLevel { pattern, .. }) => {
                format!("byte-level BPE, split as {}", pattern.name())
            }
            (Model::Bpe(_), _) => "SentencePiece BPE".into(),
            (Model::WordPiece(_), _) => "WordPiece".into(),
            (Model::Unigram(_), _) => "Unigram".into(),
        };
        ("native", family)
    }

    /// Why the `tokenizers` crate runs this tokenizer, if it does.
    pub fn fallback_reason(&self) -> Option<&str> {
        match &self.engine {
            TokenizerEngine::Hf(engine) => Some(engine.reason()),
            TokenizerEngine::Native(_) => None,
        }
    }

    /// Builds now the tables that encoding on the CPU would build on first use.
    pub fn build_cpu_tables(&self) {
        if let TokenizerEngine::Native(engine) = &self.engine {
            engine.build_tables();
        }
    }

    /// The memory that is kept for each thread between batches, if its encoders are offered `limit` bytes. A limit
    /// under 2 MiB may be exceeded.
    pub fn cache_bytes(&self, limit: usize) -> usize {
        match &self.engine {
            TokenizerEngine::Native(engine) if matches!(engine.spec(), Spec::Trie { .. }) => 0,
            TokenizerEngine::Native(_) => cpu::cache_bytes(limit),
            TokenizerEngine::Hf(_) => hf::CACHE_BYTES,
        }
    }

    /// An encoder for one thread. It stops soon after `cancel` is requested, even within a row.
    pub fn encoder<'a>(&'a self, cache_limit: usize, cancel: &'a Cancel) -> RowEncoder<'a> {
        match &self.engine {
            TokenizerEngine::Native(engine) => RowEncoder::Native(Box::new(engine.encoder(cache_limit, cancel))),
            TokenizerEngine::Hf(engine) => RowEncoder::Hf { engine, memory: None, cancel },
        }
    }

    /// Checks that the GPU kernels can run this tokenizer. The error says why they cannot.
    pub fn check_gpu_support(&self) -> Result<(), String> {
        match &self.engine {
            TokenizerEngine::Native(engine) => gpu::check_support(engine.spec()),
            TokenizerEngine::Hf(_) => Err("the `tokenizers` engine has no GPU kernels".into()),
        }
    }

    /// Compiles the kernels and uploads the tables, for a tokenizer that passed [`Tokenizer::check_gpu_support`].
    /// `id_type` is `U16` or `I32`.
    pub fn on_gpu(&self, gpu: &Arc<Gpu>, post_processor: &PostProcessor, id_type: DType) -> Result<GpuTokenizer> {
        let TokenizerEngine::Native(engine) = &self.engine else {
            return Err(Error::internal("the `tokenizers` engine was placed on a GPU"));
        };
        GpuTokenizer::new(
            gpu,
            Arc::clone(engine),
            Arc::clone(&self.special_text),
            post_processor,
            id_type != DType::U16,
        )
    }
}

fn decode_token(spec: &SubwordSpec, token: &[u8]) -> Vec<u8> {
    match (&spec.model, spec.pre_tokenizer) {
        (_, PreTokenizer::ByteLevel { .. }) => token.to_vec(),
        (Model::WordPiece(model), _) => {
            token.strip_prefix(model.prefix.as_bytes()).map_or_else(|| [b" ", token].concat(), <[u8]>::to_vec)
        }
        _ => token_text::decode_sentencepiece(&String::from_utf8_lossy(token)),
    }
}
