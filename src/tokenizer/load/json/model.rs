//! Recognizes a file's model.

use foldhash::HashMap;
use rayon::prelude::*;

use super::not_native::{NotNative, unsupported};
use super::schema::{JsonString, MergeJson, ModelJson};
use crate::tokenizer::spec::{Alphabet, Bpe, MAX_BPE_SYMBOLS, Merge, Model, PreTokenizer, Unigram, WordPiece};
use crate::tokenizer::token_text;
use crate::tokenizer::vocab::{METASPACE, NO_TOKEN, Vocab, check_vocab_size};

/// Threads share the merges in blocks of this many.
const MERGES_PER_BLOCK: usize = 8192;

/// The model's tokens as the file writes them, and their ids.
pub struct TokenIds<'a> {
    ids: HashMap<&'a str, u32>,
    /// Empty for an id that has no token.
    by_id: Vec<&'a str>,
    /// The number of tokens that the file lists.
    listed: usize,
}

impl<'a> TokenIds<'a> {
    pub fn new(tokens: &'a [(JsonString, u32)]) -> Result<Self, NotNative> {
        let vocab_size = tokens.iter().map(|&(_, id)| id as usize + 1).max().unwrap_or(0);
        check_vocab_size(vocab_size).map_err(NotNative::Damaged)?;
        let mut by_id = vec![""; vocab_size];
        for (token, id) in tokens {
            if !std::mem::replace(&mut by_id[*id as usize], token).is_empty() {
                return unsupported(format!("two tokens with one id ({id})"));
            }
        }
        Ok(Self { ids: tokens.iter().map(|(token, id)| (&**token, *id)).collect(), by_id, listed: tokens.len() })
    }

    pub fn id(&self, token: &str) -> Option<u32> {
        self.ids.get(token).copied()
    }

    /// The first id that `tokenizers` gives to an added token which the model lacks.
    pub fn listed(&self) -> u32 {
        self.listed as u32
    }

    fn to_vocab(&self) -> Vocab {
        self.by_id.iter().collect()
    }
}

pub fn recognize(
    json: &ModelJson,
    token_ids: &TokenIds,
    pre_tokenizer: &PreTokenizer,
) -> Result<(Vocab, Model), NotNative> {
    let kind = json.kind.as_deref().unwrap_or(match json {
        ModelJson { merges: Some(_), .. } => "BPE",
        ModelJson { max_input_chars_per_word: Some(_), .. } => "WordPiece",
        _ if json.vocab.scores.is_some() => "Unigram",
        _ => "WordLevel",
    });
    if json.vocab.scores.is_none() && token_ids.ids.len() != token_ids.listed {
        return unsupported("a token that is listed twice");
    }
    match (kind, pre_tokenizer, &json.vocab.scores) {
        ("BPE", PreTokenizer::ByteLevel { .. }, None) => {
            byte_level_bpe(json, token_ids).map(|(vocab, bpe)| (vocab, Model::Bpe(bpe.into())))
        }
        ("BPE", PreTokenizer::Metaspace { .. }, None) => {
            Ok((token_ids.to_vocab(), Model::Bpe(sentencepiece_bpe(json, token_ids)?.into())))
        }
        ("WordPiece", PreTokenizer::Bert, None) => {
            Ok((token_ids.to_vocab(), Model::WordPiece(wordpiece(json, token_ids)?)))
        }
        ("Unigram", PreTokenizer::Metaspace { .. }, Some(scores)) => {
            Ok((token_ids.to_vocab(), Model::Unigram(unigram(json, scores)?)))
        }
        _ => unsupported(format!("a {kind} model after this pre-tokenizer")),
    }
}

fn byte_level_bpe(json: &ModelJson, token_ids: &TokenIds) -> Result<(Vocab, Bpe), NotNative> {
    let mut vocab = Vocab::default();
    let mut bytes = Vec::new();
    for token in &token_ids.by_id {
        vocab.push(token_text::decode_byte_level(token, &mut bytes).unwrap_or_default());
    }
    let mut byte_ids = [NO_TOKEN; 256];
    for (id, token) in vocab.iter().filter(|(_, token)| token.len() == 1) {
        byte_ids[usize::from(token[0])] = id;
    }
    let occurs_in_text = |byte: usize| !matches!(byte, 0xC0 | 0xC1 | 0xF5..);
    let has_gaps = (0..256).any(|byte| byte_ids[byte] == NO_TOKEN && occurs_in_text(byte));
    if has_gaps && (json.unk_token.is_some() || json.byte_fallback == Some(true)) {
        return unsupported("an unknown token in place of bytes that have none");
    }
    let ignore_merges = json.ignore_merges == Some(true);
    Ok((vocab, Bpe { alphabet: Alphabet::Bytes, byte_ids, merges: merges(json, token_ids)?, ignore_merges }))
}

fn sentencepiece_bpe(json: &ModelJson, token_ids: &TokenIds) -> Result<Bpe, NotNative> {
    let byte_ids =
        std::array::from_fn(|byte| token_ids.id(&token_text::byte_fallback_token(byte as u8)).unwrap_or(NO_TOKEN));
    let has_own_token = |byte: u8| byte.is_ascii() && token_ids.id(&char::from(byte).to_string()).is_some();
    let covers_all = (0..=u8::MAX).all(|byte| byte_ids[usize::from(byte)] != NO_TOKEN || has_own_token(byte));
    if json.byte_fallback != Some(true) || !covers_all || token_ids.id(METASPACE).is_none() {
        return unsupported("SentencePiece BPE without a fallback for every byte");
    }
    if json.ignore_merges == Some(true) {
        return unsupported("SentencePiece BPE with `ignore_merges`");
    }
    let merges = merges(json, token_ids)?;
    let mut is_byte = vec![false; token_ids.by_id.len()];
    byte_ids.iter().filter(|&&id| id != NO_TOKEN).for_each(|&id| is_byte[id as usize] = true);
    if merges.iter().flat_map(|merge| [merge.left, merge.right, merge.merged]).any(|id| is_byte[id as usize]) {
        return unsupported("merges of fallback bytes");
    }
    Ok(Bpe { alphabet: Alphabet::Chars, byte_ids, merges, ignore_merges: false })
}

fn merges(json: &ModelJson, token_ids: &TokenIds) -> Result<Vec<Merge>, NotNative> {
    let Some(listed) = &json.merges else { return Err(NotNative::Damaged("its BPE model has no `merges`".into())) };
    if json.dropout.is_some_and(|dropout| dropout != 0.0) {
        return unsupported("BPE dropout, which gives other ids on every run");
    }
    if [&json.continuing_subword_prefix, &json.end_of_word_suffix].into_iter().flatten().any(|affix| !affix.is_empty())
    {
        return unsupported("BPE with a subword prefix or suffix");
    }
    if token_ids.by_id.len() + listed.len() >= MAX_BPE_SYMBOLS {
        return unsupported(format!("BPE with over {MAX_BPE_SYMBOLS} ids and merges"));
    }
    // The blocks are collected in order, so that the error is that of the first wrong merge.
    let blocks = listed.par_chunks(MERGES_PER_BLOCK).enumerate();
    let blocks: Vec<_> = blocks.map(|(index, block)| look_up(block, index * MERGES_PER_BLOCK + 1, token_ids)).collect();
    Ok(blocks.into_iter().collect::<Result<Vec<_>, _>>()?.concat())
}

fn look_up(listed: &[MergeJson], first_number: usize, token_ids: &TokenIds) -> Result<Vec<Merge>, NotNative> {
    let mut merges = Vec::with_capacity(listed.len());
    let mut joined = String::new();
    for (merge, number) in listed.iter().zip(first_number..) {
        let (left, right) = match merge {
            MergeJson::Pair(left, right) => (&**left, &**right),
            MergeJson::Line(line) if line.starts_with("#version") => continue,
            MergeJson::Line(line) => (line.split_once(' ').filter(|(_, right)| !right.contains(' ')))
                .ok_or_else(|| NotNative::Damaged(format!("merge {number} is not two tokens")))?,
        };
        joined.clear();
        joined.extend([left, right]);
        let id = |token: &str| {
            let missing =
                || NotNative::Damaged(format!("merge {number} needs `{token}`, which is not in its vocabulary"));
            token_ids.id(token).ok_or_else(missing)
        };
        merges.push(Merge { left: id(left)?, right: id(right)?, merged: id(&joined)? });
    }
    Ok(merges)
}

fn wordpiece(json: &ModelJson, token_ids: &TokenIds) -> Result<WordPiece, NotNative> {
    let unk = json.unk_token.as_ref().and_then(|token| token_ids.id(token));
    match (unk, json.continuing_subword_prefix.clone(), json.max_input_chars_per_word) {
        (Some(unk), Some(prefix), Some(max_chars)) => Ok(WordPiece { prefix, max_chars, unk }),
        _ => unsupported("WordPiece without an unknown token"),
    }
}

fn unigram(json: &ModelJson, scores: &[f64]) -> Result<Unigram, NotNative> {
    match json.unk_id {
        _ if json.byte_fallback == Some(true) => unsupported("Unigram with byte fallback"),
        _ if scores.iter().any(|score| score.abs() > f32::MAX.into()) => unsupported("scores whose sums may overflow"),
        Some(unk) if (unk as usize) < scores.len() => Ok(Unigram { scores: scores.to_vec(), unk }),
        _ => unsupported("Unigram without an unknown token"),
    }
}
