//! Finds the tokens that overlap ranges of a text, as the offsets of the `tokenizers` crate would say.
//!
//! Our engines give no offsets, and few are needed. An added token is found in the text by its spelling. The ordinary
//! tokens between two of those need places only up to the last range's edge among them, and get them by comparing their
//! bytes with the text. Where those differ, because a normalizer has changed the text, the crate encodes the row again.

use std::ops::Range;
use std::sync::OnceLock;

use foldhash::HashMap;
use memchr::memmem::Finder;

use super::hf::HfEngine;
use super::loaded::{Tokenizer, TokenizerFormat};
use super::spec::{AddedToken, MetaspaceSplit, Model, PreTokenizer};
use super::vocab::METASPACE_CHAR;

pub struct TokenOffsets {
    /// `None` for a tokenizer whose tokens do not spell the text, such as one that removes whitespace.
    spellings: Option<Spellings>,
    /// The `tokenizer.json`, from which the crate is loaded when a row first needs it.
    json: String,
    engine: OnceLock<Result<HfEngine, String>>,
}

struct Spellings {
    /// By id.
    tokens: Vec<Vec<u8>>,
    is_anchor: Vec<bool>,
    anchors: HashMap<u32, Anchor>,
    /// Whether the file's post-processor takes spaces off the ends of each token's offsets.
    trims_offsets: bool,
}

/// An added token that stands wherever the text spells it, and nowhere else.
struct Anchor {
    finder: Finder<'static>,
    lstrip: bool,
    rstrip: bool,
}

impl TokenOffsets {
    /// `tokenizer` must have been parsed from `json`, and match special tokens.
    pub fn new(tokenizer: &Tokenizer, json: String) -> Self {
        Self { spellings: Spellings::new(tokenizer), json, engine: OnceLock::new() }
    }

    /// Fills `found` with the ranges of `ids` that overlap one of `spans`, which are ranges of `text` in order. `ids` are
    /// the text's first tokens. Returns whether that took the `tokenizers` crate.
    pub fn overlapping<T: Copy + Into<u32>>(
        &self,
        text: &str,
        ids: &[T],
        spans: &[Range<usize>],
        found: &mut Vec<Range<usize>>,
    ) -> Result<bool, String> {
        let spellings = self.spellings.as_ref();
        if spellings.and_then(|it| it.walk(text, ids, &mut Overlap::new(spans, found))).is_some() {
            return Ok(false);
        }
        let load = || HfEngine::load(&self.json, true, String::new()).map_err(|error| error.to_string());
        let offsets = self.engine.get_or_init(load).as_ref()?.offsets(text)?;
        let mut overlap = Overlap::new(spans, found);
        for (index, (start, end)) in offsets.into_iter().take(ids.len()).enumerate() {
            overlap.add(index..index + 1, start..end);
        }
        Ok(true)
    }
}

impl Spellings {
    fn new(tokenizer: &Tokenizer) -> Option<Self> {
        let spec = tokenizer.subword_spec().filter(|spec| matches!(spec.model, Model::Bpe(_)))?;
        if let PreTokenizer::Bert | PreTokenizer::Metaspace { split: MetaspaceSplit::Whitespace, .. } =
            spec.pre_tokenizer
        {
            return None;
        }
        let TokenizerFormat::Json { post_processor } = tokenizer.format() else { return None };
        let trims_offsets = post_processor.to_string().contains(r#""trim_offsets":true"#);
        if trims_offsets && spec.added_tokens.iter().any(|token| token.lstrip || token.rstrip) {
            return None;
        }
        let (tokens, mut anchors) = (tokenizer.decoded_vocabulary(), HashMap::default());
        let mut is_anchor = vec![false; tokens.len()];
        for &AddedToken { ref text, id, single_word, lstrip, rstrip, .. } in &spec.added_tokens {
            // The model may make a token of spaces from ordinary text too.
            let is_blank = text.chars().all(|c| c.is_whitespace() || c == METASPACE_CHAR);
            if !single_word && !is_blank && tokens[id as usize] == text.as_bytes() {
                is_anchor[id as usize] = true;
                anchors.insert(id, Anchor { finder: Finder::new(text).into_owned(), lstrip, rstrip });
            }
        }
        Some(Self { tokens, is_anchor, anchors, trims_offsets })
    }

    /// `None` if the place of a token matters, and the text does not spell it there.
    fn walk<T: Copy + Into<u32>>(&self, text: &str, ids: &[T], overlap: &mut Overlap) -> Option<()> {
        let touches_space = |at: usize| text.as_bytes().iter().take(at + 1).rev().take(2).any(|&byte| byte == b' ');
        if self.trims_offsets && overlap.spans.iter().any(|span| touches_space(span.start) || touches_space(span.end)) {
            return None;
        }
        let (mut first, mut at) = (0, 0);
        while let Some(count) = ids[first..].iter().position(|&id| self.is_anchor[id.into() as usize]) {
            let anchor = first + count;
            let place = self.anchors[&ids[anchor].into()].find(text, at)?;
            self.walk_between(&text.as_bytes()[..place.start], at, &ids[..anchor], first, overlap)?;
            (first, at) = (anchor + 1, place.end);
            overlap.add(anchor..first, place);
        }
        self.walk_between(text.as_bytes(), at, ids, first, overlap)
    }

    /// Places `ids[first..]`, which have no anchor, in `text[at..]`.
    fn walk_between<T: Copy + Into<u32>>(
        &self,
        text: &[u8],
        mut at: usize,
        ids: &[T],
        first: usize,
        overlap: &mut Overlap,
    ) -> Option<()> {
        let spelling = |id: &T| &self.tokens[(*id).into() as usize][..];
        for index in first..ids.len() {
            if overlap.next_edge(at).is_none_or(|edge| edge >= text.len()) {
                overlap.add(index..ids.len(), at..text.len());
                break;
            }
            // SentencePiece puts a space before the text. That space has the place of the first character.
            let has_prefix = index == first
                && leading_spaces(ids[first..].iter().flat_map(spelling)) > leading_spaces(text[at..].iter());
            let token = spelling(&ids[index]).get(usize::from(has_prefix)..)?;
            text[at..].starts_with(token).then_some(())?;
            overlap.add(index..index + 1, at..at + token.len().max(1));
            at += token.len();
        }
        Some(())
    }
}

fn leading_spaces<'a>(bytes: impl Iterator<Item = &'a u8>) -> usize {
    bytes.take_while(|&&byte| byte == b' ').count()
}

impl Anchor {
    /// Its first place from `from` on, with the whitespace that it consumes.
    fn find(&self, text: &str, from: usize) -> Option<Range<usize>> {
        let start = from + self.finder.find(&text.as_bytes()[from..])?;
        let end = start + self.finder.needle().len();
        let start = if self.lstrip { from + text[from..start].trim_end().len() } else { start };
        Some(start..if self.rstrip { text.len() - text[end..].trim_start().len() } else { end })
    }
}

/// Takes tokens in order, and keeps those that overlap a span.
struct Overlap<'a> {
    /// Those that no token has passed yet.
    spans: &'a [Range<usize>],
    found: &'a mut Vec<Range<usize>>,
}

impl<'a> Overlap<'a> {
    fn new(spans: &'a [Range<usize>], found: &'a mut Vec<Range<usize>>) -> Self {
        found.clear();
        Self { spans, found }
    }

    /// The first start or end of a span after the byte `at`.
    fn next_edge(&mut self, at: usize) -> Option<usize> {
        self.next_span(at).map(|span| if span.start > at { span.start } else { span.end })
    }

    /// `tokens` are at `bytes`. If they are several, no span may start or end among them.
    fn add(&mut self, tokens: Range<usize>, bytes: Range<usize>) {
        if self.next_span(bytes.start).is_some_and(|span| span.start < bytes.end) {
            self.found.push(tokens);
        }
    }

    fn next_span(&mut self, at: usize) -> Option<&Range<usize>> {
        while self.spans.first().is_some_and(|span| span.end <= at) {
            self.spans = &self.spans[1..];
        }
        self.spans.first()
    }
}
