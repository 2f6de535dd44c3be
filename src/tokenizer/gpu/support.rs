//! Which tokenizers the kernels can run, and on how much text.

use super::greedy;
use super::model::MAX_UNIGRAM_TOKEN_BYTES;
use super::rules::{MAX_CHARSMAP_GROWTH, keeps_ascii_short};
use super::spaces::{DroppedSpaces, with_spaces};
use crate::tokenizer::normalizer::Normalizer;
use crate::tokenizer::spec::{AddedToken, Alphabet, MetaspaceSplit, Model, PreTokenizer, Spec, SubwordSpec};
use crate::tokenizer::vocab::METASPACE_CHAR;

/// A row's state counts tokens in 31 bits, so the rewritten text must be shorter than this.
const MAX_REWRITTEN_BYTES: usize = 1 << 31;

/// A batch with more text than this is encoded on the host.
pub fn max_text_bytes(spec: &Spec) -> usize {
    let growth = match spec {
        Spec::Subword(spec) if matches!(spec.normalizer, Normalizer::Charsmap(_)) => MAX_CHARSMAP_GROWTH,
        _ => 3,
    };
    // Any character may also get a space in front.
    MAX_REWRITTEN_BYTES / (growth + 1)
}

/// Symbols have 21 bits, and this leaves room among them for the leading bytes of SentencePiece's characters.
const MAX_GPU_VOCAB_SIZE: usize = 1 << 20;

/// Checks that the kernels can run this tokenizer. The error says why they cannot.
pub fn check_support(spec: &Spec) -> Result<(), String> {
    let spec = match spec {
        Spec::Subword(spec) => spec,
        Spec::Trie { trie, .. } if trie.longest_token() <= greedy::MAX_TOKEN_BYTES => return Ok(()),
        Spec::Trie { .. } => return Err(format!("a token is longer than {} bytes", greedy::MAX_TOKEN_BYTES)),
    };
    if spec.vocab.len() > MAX_GPU_VOCAB_SIZE {
        return Err(format!("the vocabulary has more than {MAX_GPU_VOCAB_SIZE} tokens"));
    }
    let plain = matches!(spec.normalizer, Normalizer::None | Normalizer::Nfc);
    match (&spec.model, &spec.pre_tokenizer) {
        (Model::Bpe(bpe), PreTokenizer::ByteLevel { .. }) => {
            check_combination(bpe.alphabet == Alphabet::Bytes && plain)
        }
        (Model::Bpe(_) | Model::Unigram(_), PreTokenizer::Metaspace { split, .. }) => check_metaspace(spec, *split),
        (Model::WordPiece(_), PreTokenizer::Bert) => {
            check_combination(plain || matches!(spec.normalizer, Normalizer::Bert(_)))
        }
        _ => check_combination(false),
    }
}

/// SentencePiece's pre-tokenizer, with a BPE or a Unigram model.
fn check_metaspace(spec: &SubwordSpec, split: MetaspaceSplit) -> Result<(), String> {
    if matches!(spec.model, Model::Unigram(_)) {
        if split == MetaspaceSplit::Never {
            return Err("its Unigram model takes whole rows, not words".into());
        }
        let is_long = |token: &[u8]| token.len() > MAX_UNIGRAM_TOKEN_BYTES;
        if spec.vocab.iter().any(|(_, token)| is_long(token) && with_spaces(token).is_some_and(|text| is_long(&text))) {
            return Err(format!("its Unigram model has a token of more than {MAX_UNIGRAM_TOKEN_BYTES} bytes"));
        }
    }
    // The search for these would see other spaces than the normalizer leaves.
    let has_spaces = |token: &AddedToken| token.text.contains(|c: char| c.is_whitespace() || c == METASPACE_CHAR);
    let mut normalized = spec.added_tokens.iter().filter(|token| token.enabled && token.normalized);
    if DroppedSpaces::of(spec) != DroppedSpaces::None && normalized.any(has_spaces) {
        return Err("it drops spaces, and has a `normalized` added token with whitespace".into());
    }
    check_combination(match &spec.normalizer {
        Normalizer::None | Normalizer::Nfc => true,
        Normalizer::Metaspace { .. } => split != MetaspaceSplit::Whitespace,
        Normalizer::Charsmap(charsmap) => split != MetaspaceSplit::Never && keeps_ascii_short(charsmap),
        Normalizer::Bert(_) => false,
    })
}

fn check_combination(has_kernels: bool) -> Result<(), String> {
    has_kernels
        .then_some(())
        .ok_or_else(|| "its normalizer, pre-tokenizer and model have no GPU kernels together".into())
}
