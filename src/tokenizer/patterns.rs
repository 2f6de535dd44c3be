//! The split patterns of byte-level pre-tokenizers. Any of them compiles to a [`Machine`], and the CPU also has faster
//! rules for the common ones, which have names.

use parking_lot::Mutex;
use tokenizers::utils::SysRegex;

use super::split::{self, Behavior, CharClasses, Machine, Split};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    Gpt2,
    /// SmolLM2: each numeral is a piece, and GPT-2's pattern cuts the text between them.
    Gpt2Digits,
    /// Llama 3 and GPT-4.
    Cl100k,
    /// Like `Cl100k`, but each digit is a piece.
    Qwen,
    /// Llama 4 and GPT-4o.
    O200k,
    /// Like `O200k`, but each digit is a piece and contractions are not special.
    Tekken,
    Other(&'static CompiledPattern),
}

#[derive(Debug, PartialEq, Eq)]
pub struct CompiledPattern {
    splits: Vec<Split>,
    pub machine: Machine,
    pub classes: CharClasses,
}

impl CompiledPattern {
    /// Each pattern is compiled once and kept for the life of the process. A real one takes under 100 KB.
    fn of(splits: Vec<Split>) -> Result<&'static Self, String> {
        static COMPILED: Mutex<Vec<&CompiledPattern>> = Mutex::new(Vec::new());
        let mut compiled = COMPILED.lock();
        if let Some(known) = compiled.iter().find(|known| known.splits == splits) {
            return Ok(known);
        }
        let (machine, classes) = split::compile(&splits)?;
        let pattern = &*Box::leak(Box::new(CompiledPattern { splits, machine, classes }));
        compiled.push(pattern);
        Ok(pattern)
    }
}

/// The names for the `pattern` key.
pub const PATTERN_NAMES: [(&str, Pattern); 9] = [
    ("gpt2", Pattern::Gpt2),
    ("r50k", Pattern::Gpt2),
    ("p50k", Pattern::Gpt2),
    ("cl100k", Pattern::Cl100k),
    ("llama3", Pattern::Cl100k),
    ("qwen", Pattern::Qwen),
    ("o200k", Pattern::O200k),
    ("llama4", Pattern::O200k),
    ("tekken", Pattern::Tekken),
];

const CONTRACTION: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)";
const WORD_PREFIX: &str = r"[^\r\n\p{L}\p{N}]?";
const UPPER: &str = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]";
const LOWER: &str = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]";
const SYMBOLS: &str = r" ?[^\s\p{L}\p{N}]+";
const SPACES: &str = r"\s+(?!\S)|\s+";

impl Pattern {
    pub const NAMED: [Self; 6] = [Self::Gpt2, Self::Gpt2Digits, Self::Cl100k, Self::Qwen, Self::O200k, Self::Tekken];

    /// The pattern that cuts as `splits` do, one after another. The error completes "our engines do not cover …".
    pub fn new(mut splits: Vec<Split>) -> Result<Self, String> {
        if let [Split { regex, behavior: behavior @ Behavior::MatchesOnly }] = &mut splits[..]
            && Self::NAMED.iter().any(|pattern| pattern.regex() == *regex)
        {
            // These patterns match every character, so keeping only their matches removes nothing.
            *behavior = Behavior::Isolated;
        }
        if let Some(pattern) = Self::NAMED.into_iter().find(|pattern| pattern.splits() == splits) {
            return Ok(pattern);
        }
        if let Some(error) = splits.iter().find_map(|split| SysRegex::new(&split.regex).err()) {
            return Err(format!("a mistake ({error})"));
        }
        CompiledPattern::of(splits).map(Self::Other)
    }

    /// The pattern for a regular expression that goes with tiktoken's ranks. The error says what is wrong with it.
    pub fn for_ranks(regex: &str) -> Result<Self, String> {
        split::check_pasted(regex)?;
        SysRegex::new(regex).map_err(|error| error.to_string())?;
        Self::new(vec![Split::isolated(regex)]).map_err(|feature| {
            format!("our engines do not cover {feature}; only a tokenizer.json can have such a pattern")
        })
    }

    pub fn compiled(self) -> &'static CompiledPattern {
        CompiledPattern::of(self.splits()).expect("a pattern either has a name or has been compiled")
    }

    pub fn splits(self) -> Vec<Split> {
        match self {
            Self::Other(compiled) => compiled.splits.clone(),
            Self::Gpt2Digits => vec![Split::digits(true), Split::isolated(self.regex())],
            _ => vec![Split::isolated(self.regex())],
        }
    }

    /// It completes "split as …".
    pub fn name(self) -> &'static str {
        match self {
            Self::Gpt2 => "gpt2",
            Self::Gpt2Digits => "gpt2 with single digits",
            Self::Cl100k => "cl100k",
            Self::Qwen => "qwen",
            Self::O200k => "o200k",
            Self::Tekken => "tekken",
            Self::Other(_) => "its own pattern says",
        }
    }

    /// The expression of the last split.
    pub fn regex(self) -> String {
        let uncased = |digits: &str| {
            format!(r"{CONTRACTION}|{WORD_PREFIX}\p{{L}}+|\p{{N}}{digits}|{SYMBOLS}[\r\n]*|\s*[\r\n]+|{SPACES}")
        };
        let cased = |ending: &str, digits: &str| {
            let words = format!("{WORD_PREFIX}{UPPER}*{LOWER}+{ending}|{WORD_PREFIX}{UPPER}+{LOWER}*{ending}");
            format!(r"{words}|\p{{N}}{digits}|{SYMBOLS}[\r\n/]*|\s*[\r\n]+|{SPACES}")
        };
        match self {
            Self::Gpt2 | Self::Gpt2Digits => {
                format!(r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+| ?\p{{N}}+|{SYMBOLS}|{SPACES}")
            }
            Self::Cl100k => uncased("{1,3}"),
            Self::Qwen => uncased(""),
            Self::O200k => cased(&format!("{CONTRACTION}?"), "{1,3}"),
            Self::Tekken => cased("", ""),
            Self::Other(compiled) => compiled.splits.last().map(|split| split.regex.clone()).unwrap_or_default(),
        }
    }
}
