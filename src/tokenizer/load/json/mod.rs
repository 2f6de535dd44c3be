//! Reads a `tokenizer.json`, and chooses its engine.
//!
//! `schema` deserializes the file. `steps`, `model` and `added` then each convert their section for a [`SubwordSpec`],
//! if our engines reproduce it exactly. A file with any other section goes to the `tokenizers` crate.

mod added;
mod model;
mod not_native;
mod schema;
mod steps;

use self::not_native::{NotNative, unsupported};
use self::schema::TokenizerJson;
pub use self::schema::{JsonString, VocabJson};
use crate::error::BoxedError;
use crate::tokenizer::hf::HfEngine;
use crate::tokenizer::loaded::{Tokenizer, TokenizerFormat};
use crate::tokenizer::spec::SubwordSpec;
use crate::tokenizer::special_text::SpecialText;
use crate::tokenizer::vocab::check_vocab_size;

/// A tokenizer, and the texts of its special tokens.
type Loaded = (Tokenizer, Vec<String>);

/// Returns `None` if the file is a Crayon token list instead. The error says what is wrong with the file.
pub fn parse(json: &str, match_special: bool) -> Result<Option<Tokenizer>, BoxedError> {
    let native = match serde_json::from_str::<TokenizerJson>(json) {
        Ok(TokenizerJson { model: None, vocab: Some(_), .. }) => return Ok(None),
        Ok(file) => recognize(file, match_special),
        Err(error) if !error.is_data() => return Err(error.into()),
        Err(error) => unsupported(format!("the form of this file ({error})")),
    };
    let (tokenizer, special_tokens) = match native {
        Ok(loaded) => loaded,
        Err(NotNative::Damaged(cause)) => return Err(cause.into()),
        Err(NotNative::Unsupported(feature)) => load_with_hf(json, match_special, &feature)?,
    };
    check_vocab_size(tokenizer.vocab_size())?;
    let unmatched = if match_special { Vec::new() } else { special_tokens.clone() };
    Ok(Some(tokenizer.with_special_tokens(special_tokens, SpecialText::new(unmatched)?)))
}

fn recognize(file: TokenizerJson, match_special: bool) -> Result<Loaded, NotNative> {
    let Some(model) = &file.model else {
        return Err(NotNative::Damaged(
            "it has no `model`, as a tokenizer.json does, and is no Crayon token list".into(),
        ));
    };
    if let Some(version) = file.version.filter(|version| version != "1.0") {
        return unsupported(format!("version {version} of the format"));
    }
    let (normalizer, pre_tokenizer) = steps::recognize(&file.normalizer, &file.pre_tokenizer)?;
    let token_ids = model::TokenIds::new(&model.vocab.tokens)?;
    let (vocab, model) = model::recognize(model, &token_ids, &pre_tokenizer)?;
    let (added_tokens, originals) = added::recognize(&file.added_tokens, &token_ids, &normalizer, match_special)?;
    let normalizer = normalizer.unless_needless(&pre_tokenizer, &added_tokens);
    let spec = SubwordSpec { added_tokens, normalizer, pre_tokenizer, vocab, model };
    let special_tokens = file.added_tokens.iter().filter(|token| token.special).map(|token| token.content.clone());
    let format = TokenizerFormat::Json { post_processor: file.post_processor };
    Ok((Tokenizer::from_subword(spec, originals, format), special_tokens.collect()))
}

fn load_with_hf(json: &str, match_special: bool, feature: &str) -> Result<Loaded, BoxedError> {
    #[derive(serde::Deserialize)]
    struct PostProcessorOnly {
        #[serde(default)]
        post_processor: serde_json::Value,
    }
    let engine = HfEngine::load(json, match_special, format!("our engines do not cover {feature}"))?;
    let PostProcessorOnly { post_processor } = serde_json::from_str(json)?;
    let special_tokens = engine.special_tokens();
    Ok((Tokenizer::from_hf(engine, TokenizerFormat::Json { post_processor }), special_tokens))
}
