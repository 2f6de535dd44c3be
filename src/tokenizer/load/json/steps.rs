//! Recognizes a file's normalizer and pre-tokenizer.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::not_native::{NotNative, unsupported};
use crate::tokenizer::normalizer::{BertOptions, Charsmap, Normalizer};
use crate::tokenizer::patterns::Pattern;
use crate::tokenizer::spec::{MetaspaceSplit, PreTokenizer, PrependScheme};
use crate::tokenizer::split::{Behavior, Split};
use crate::tokenizer::vocab::METASPACE;

#[derive(Deserialize)]
#[serde(tag = "type")]
enum NormalizerStep {
    #[serde(rename = "NFC")]
    Nfc,
    BertNormalizer {
        clean_text: bool,
        handle_chinese_chars: bool,
        strip_accents: Option<bool>,
        lowercase: bool,
    },
    Prepend {
        prepend: String,
    },
    Replace {
        pattern: PatternJson,
        content: String,
    },
    Precompiled {
        precompiled_charsmap: String,
    },
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum PreTokenizerStep {
    ByteLevel { add_prefix_space: bool, use_regex: Option<bool> },
    Split { pattern: PatternJson, behavior: String, invert: bool },
    Digits { individual_digits: bool },
    Metaspace(MetaspaceJson),
    WhitespaceSplit,
    BertPreTokenizer,
}

#[derive(Deserialize)]
struct MetaspaceJson {
    replacement: String,
    add_prefix_space: Option<bool>,
    prepend_scheme: Option<String>,
    split: Option<bool>,
}

#[derive(Deserialize, PartialEq)]
enum PatternJson {
    String(String),
    Regex(String),
}

pub fn recognize(normalizer: &Value, pre_tokenizer: &Value) -> Result<(Normalizer, PreTokenizer), NotNative> {
    let normalizer = StepList::new("normalizer", "normalizers", normalizer).recognize(recognize_normalizer)?;
    let pre_tokenizer = StepList::new("pre-tokenizer", "pretokenizers", pre_tokenizer)
        .recognize(|steps| recognize_pre_tokenizer(steps, &normalizer))?;
    Ok((normalizer, pre_tokenizer))
}

/// A normalizer or pre-tokenizer, with its sequences flattened.
struct StepList<'a> {
    role: &'static str,
    steps: Vec<&'a Value>,
}

impl<'a> StepList<'a> {
    fn new(role: &'static str, list_key: &str, value: &'a Value) -> Self {
        let steps = match (&value["type"], value[list_key].as_array()) {
            _ if value.is_null() => Vec::new(),
            (kind, Some(list)) if kind == "Sequence" => {
                list.iter().flat_map(|step| Self::new(role, list_key, step).steps).collect()
            }
            _ => vec![value],
        };
        Self { role, steps }
    }

    fn recognize<S: DeserializeOwned, T>(
        &self,
        rule: impl Fn(&[S]) -> Result<Option<T>, NotNative>,
    ) -> Result<T, NotNative> {
        let parsed: Result<Vec<S>, _> = self.steps.iter().map(|&step| S::deserialize(step)).collect();
        if let Some(known) = parsed.map_or(Ok(None), |steps| rule(&steps))? {
            return Ok(known);
        }
        let kinds: Vec<_> = self.steps.iter().map(|step| step["type"].as_str().unwrap_or("(no type)")).collect();
        if kinds.is_empty() {
            return unsupported(format!("this model without a {}", self.role));
        }
        unsupported(format!("the {} {} as this file sets it", self.role, kinds.join(" + ")))
    }
}

fn recognize_normalizer(steps: &[NormalizerStep]) -> Result<Option<Normalizer>, NotNative> {
    use NormalizerStep as Step;
    let replaces = |step: &Step, from: PatternJson, to: &str| matches!(step, Step::Replace { pattern, content } if *pattern == from && content == to);
    let is_metaspace = |step| replaces(step, PatternJson::String(" ".into()), METASPACE);
    let collapses_spaces = |step| replaces(step, PatternJson::Regex(" {2,}".into()), " ");
    Ok(Some(match steps {
        [] => Normalizer::None,
        [Step::Nfc] => Normalizer::Nfc,
        &[Step::BertNormalizer { clean_text, handle_chinese_chars, strip_accents, lowercase }] => {
            let strip_accents = strip_accents.unwrap_or(lowercase);
            Normalizer::Bert(BertOptions { clean_text, handle_chinese_chars, strip_accents, lowercase })
        }
        [step] if is_metaspace(step) => Normalizer::Metaspace { prepend: false },
        [Step::Prepend { prepend }, step] if prepend == METASPACE && is_metaspace(step) => {
            Normalizer::Metaspace { prepend: true }
        }
        [Step::Precompiled { precompiled_charsmap }, rest @ ..] if rest.iter().all(collapses_spaces) => {
            let compiled = BASE64_STANDARD.decode(precompiled_charsmap).ok();
            let charsmap = compiled.and_then(|compiled| Charsmap::new(&compiled, !rest.is_empty()));
            Normalizer::Charsmap(
                charsmap.ok_or_else(|| NotNative::Damaged("its `precompiled_charsmap` is damaged".into()))?,
            )
        }
        _ => return Ok(None),
    }))
}

fn recognize_pre_tokenizer(
    steps: &[PreTokenizerStep],
    normalizer: &Normalizer,
) -> Result<Option<PreTokenizer>, NotNative> {
    use PreTokenizerStep as Step;
    let has_no_spaces = matches!(normalizer, Normalizer::Metaspace { .. });
    let unsplit = PreTokenizer::Metaspace { prepend: PrependScheme::Never, split: MetaspaceSplit::Never };
    Ok(match steps {
        &[Step::ByteLevel { add_prefix_space, use_regex: None | Some(true) }] => {
            Some(PreTokenizer::ByteLevel { pattern: Pattern::Gpt2, add_prefix_space })
        }
        [splits @ .., Step::ByteLevel { add_prefix_space: false, use_regex }] if !splits.is_empty() => {
            let last = (*use_regex != Some(false)).then(|| Some(Split::isolated(Pattern::Gpt2.regex())));
            let Some(splits) = splits.iter().map(Step::to_split).chain(last).collect() else { return Ok(None) };
            let pattern =
                Pattern::new(splits).or_else(|feature| unsupported(format!("a split pattern with {feature}")))?;
            Some(PreTokenizer::ByteLevel { pattern, add_prefix_space: false })
        }
        [Step::BertPreTokenizer] => Some(PreTokenizer::Bert),
        [] if has_no_spaces => Some(unsplit),
        [Step::Split { pattern: PatternJson::String(space), invert: false, .. }] if has_no_spaces && space == " " => {
            Some(unsplit)
        }
        [Step::Metaspace(metaspace)] => {
            // With a normalizer, "first" depends on how `tokenizers` aligns the new text with the old.
            let is_exact =
                |prepend: &PrependScheme| *prepend != PrependScheme::First || matches!(normalizer, Normalizer::None);
            let split =
                if metaspace.split == Some(false) { MetaspaceSplit::Never } else { MetaspaceSplit::BeforeEachSpace };
            metaspace.prepend().filter(is_exact).map(|prepend| PreTokenizer::Metaspace { prepend, split })
        }
        [Step::WhitespaceSplit, Step::Metaspace(metaspace)] if metaspace.split != Some(false) => {
            let prepend = metaspace.prepend().filter(|&prepend| prepend == PrependScheme::Always);
            prepend.map(|prepend| PreTokenizer::Metaspace { prepend, split: MetaspaceSplit::Whitespace })
        }
        _ => None,
    })
}

impl PreTokenizerStep {
    fn to_split(&self) -> Option<Split> {
        let (pattern, behavior, invert) = match self {
            Self::Digits { individual_digits } => return Some(Split::digits(*individual_digits)),
            Self::Split { pattern, behavior, invert } => (pattern, behavior, invert),
            _ => return None,
        };
        let behavior = match (behavior.as_str(), invert) {
            ("Isolated", _) => Behavior::Isolated,
            ("Removed", true) => Behavior::MatchesOnly,
            ("MergedWithPrevious", false) => Behavior::MergedWithPrevious,
            ("MergedWithNext", false) => Behavior::MergedWithNext,
            ("Contiguous", false) => Behavior::Contiguous,
            _ => return None,
        };
        let regex = match pattern {
            PatternJson::String(text) => regex_syntax::escape(text),
            PatternJson::Regex(regex) => regex.clone(),
        };
        Some(Split { regex, behavior })
    }
}

impl MetaspaceJson {
    /// Returns `None` if the replacement is not `▁`, or if the settings contradict each other.
    fn prepend(&self) -> Option<PrependScheme> {
        match (self.prepend_scheme.as_deref(), self.add_prefix_space) {
            _ if self.replacement != METASPACE => None,
            (Some("never"), _) => Some(PrependScheme::Never),
            (_, Some(false)) => None,
            (Some("first"), _) => Some(PrependScheme::First),
            (Some("always") | None, _) => Some(PrependScheme::Always),
            (Some(_), _) => None,
        }
    }
}
