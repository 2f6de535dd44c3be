//! C4's rules, which remove lines and then judge what is left: Raffel et al. 2020, "Exploring the Limits of Transfer
//! Learning with a Unified Text-to-Text Transformer" (arXiv:1910.10683). Its list of bad words is not applied.

use std::borrow::Cow;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, Input, MatchKind};
use bytemuck::{Pod, Zeroable};
use memchr::memchr;

use super::chars::{DIGIT, is, is_space};
use super::checks::{Checks, ratio};
use super::document::Document;
use super::lines::{char_count, split_lines, strip};
use super::sentences::split_sentences;
use crate::error::Result;

pub struct C4 {
    /// Whether the rules apply to lines. If not, they apply to sentences, which are then joined by spaces.
    pub split_paragraph: bool,
    pub remove_citations: bool,
    pub filter_no_terminal_punct: bool,
    pub min_num_sentences: Option<u32>,
    pub min_words_per_line: Option<u32>,
    pub max_word_length: Option<u32>,
    pub filter_lorem_ipsum: bool,
    pub filter_javascript: bool,
    pub filter_curly_bracket: bool,
    pub filter_policy: bool,
}

impl Default for C4 {
    fn default() -> Self {
        Self {
            split_paragraph: true,
            remove_citations: true,
            filter_no_terminal_punct: true,
            min_num_sentences: Some(5),
            min_words_per_line: Some(3),
            max_word_length: Some(1000),
            filter_lorem_ipsum: true,
            filter_javascript: true,
            filter_curly_bracket: true,
            filter_policy: true,
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct C4Counts {
    lines: u32,
    kept_lines: u32,
    sentences: u32,
    lorem_ipsum: Offences,
    curly_bracket: Offences,
}

/// The lines that would have the whole row dropped for one reason.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
struct Offences {
    lines: u32,
    /// `u32::MAX` less the index of the first, or 0 if there is none. The earlier offence names the rule. It is
    /// inverted so that kernels can start from zeroed memory and use `atomicMax`.
    earliness: u32,
}

impl Offences {
    fn add(&mut self, line: u32) {
        *self = Self { lines: self.lines + 1, earliness: self.earliness.max(u32::MAX - line) };
    }
}

/// The kinds of phrase. `hip/quality_c4.hip` has them in the same order.
#[derive(Clone, Copy)]
pub(super) enum Phrase {
    LoremIpsum,
    Javascript,
    Policy,
}

/// What is searched for in a line whose ASCII letters are lowercased. Of the other characters only the Kelvin sign,
/// U+212A, becomes a letter of a phrase when Python lowercases it.
pub(super) const PHRASES: [(&str, Phrase); 12] = [
    ("lorem ipsum", Phrase::LoremIpsum),
    ("javascript", Phrase::Javascript),
    ("terms of use", Phrase::Policy),
    ("privacy policy", Phrase::Policy),
    ("cookie policy", Phrase::Policy),
    ("uses cookies", Phrase::Policy),
    ("use of cookies", Phrase::Policy),
    ("use cookies", Phrase::Policy),
    ("coo\u{212A}ie policy", Phrase::Policy),
    ("uses coo\u{212A}ies", Phrase::Policy),
    ("use of coo\u{212A}ies", Phrase::Policy),
    ("use coo\u{212A}ies", Phrase::Policy),
];

impl C4 {
    /// It removes the same lines, and fails no row.
    pub(super) fn without_rules(&self) -> Self {
        Self { min_num_sentences: None, filter_lorem_ipsum: false, filter_curly_bracket: false, ..*self }
    }

    /// Edits the text even if it fails a rule, so that the later sets' signals do not depend on this one's verdict.
    pub(super) fn edit(&self, document: &mut Document, measures_all: bool) -> Result<C4Counts> {
        let (mut counts, mut edited) = (C4Counts::default(), String::with_capacity(document.text().len() + 1));
        let (mut lowercased, cancel) = (Vec::new(), document.cancel);
        let mut append = |line: &str| {
            if let Some(kept) = self.edit_line(strip(line), &mut counts, &mut lowercased) {
                edited.push_str(&kept);
                edited.push(if self.split_paragraph { '\n' } else { ' ' });
                counts.kept_lines += 1;
            }
            counts.lines += 1;
            cancel.check()
        };
        match self.split_paragraph {
            true => split_lines(document.text()).try_for_each(&mut append)?,
            false => split_sentences(document.text(), cancel)?.into_iter().try_for_each(&mut append)?,
        }
        edited.truncate(edited.trim_end_matches(is_space).len());
        edited.drain(..edited.len() - strip(&edited).len());
        document.set_text(edited);
        // Each kept line has at least one sentence, even if it has no words.
        counts.sentences = counts.kept_lines;
        if self.split_paragraph && (measures_all || self.min_num_sentences.is_some()) {
            counts.sentences += document.words()?.later_sentences;
        }
        Ok(counts)
    }

    /// `None` if the line is removed. The order matters: a line that is removed before the checks for "lorem ipsum"
    /// and `{` cannot fail the row.
    fn edit_line<'a>(&self, line: &'a str, counts: &mut C4Counts, lowercased: &mut Vec<u8>) -> Option<Cow<'a, str>> {
        let is_short = |least: u32| chunks(line).take(least as usize).count() < least as usize;
        if self.min_words_per_line.is_some_and(is_short) || self.has_long_word(line) {
            return None;
        }
        let line = if self.remove_citations { without_citations(line) } else { line.into() };
        if self.filter_no_terminal_punct && (!line.ends_with(['.', '?', '!', '"', '\'']) || line.ends_with("...")) {
            return None;
        }
        let [has_lorem_ipsum, has_javascript, has_policy] = phrases_in(&line, lowercased);
        if has_lorem_ipsum {
            counts.lorem_ipsum.add(counts.lines);
        }
        if self.filter_javascript && has_javascript {
            return None;
        }
        if memchr(b'{', line.as_bytes()).is_some() {
            counts.curly_bracket.add(counts.lines);
        }
        (!(self.filter_policy && has_policy)).then_some(line)
    }

    fn has_long_word(&self, line: &str) -> bool {
        self.max_word_length.is_some_and(|most| {
            // A word that is too long covers one of these blocks whole.
            let mut blocks = line.as_bytes().chunks_exact(most as usize / 2 + 1);
            blocks.any(|block| !block.contains(&b' ')) && chunks(line).any(|chunk| char_count(chunk) > most)
        })
    }

    pub(super) fn add_checks(&self, checks: &mut Checks) {
        let refuses_brackets = self.filter_curly_bracket;
        checks.count("lorem_ipsum_lines", |counts| counts.row.c4.lorem_ipsum.lines);
        if self.filter_lorem_ipsum {
            checks.rule("lorem_ipsum", move |counts| {
                let C4Counts { lorem_ipsum, curly_bracket, .. } = counts.row.c4;
                lorem_ipsum.lines > 0 && !(refuses_brackets && curly_bracket.earliness > lorem_ipsum.earliness)
            });
        }
        checks
            .count("curly_bracket_lines", |counts| counts.row.c4.curly_bracket.lines)
            .at_most(refuses_brackets.then_some(0.0), "curly_bracket");
        checks.ratio("kept_lines_ratio", |counts| ratio(counts.row.c4.kept_lines, counts.row.c4.lines));
        checks
            .count("num_sentences", |counts| counts.row.c4.sentences)
            .at_least(self.min_num_sentences.map(f64::from), "too_few_sentences");
    }
}

/// C4's own words, which only whitespace separates.
fn chunks(line: &str) -> impl Iterator<Item = &str> {
    line.split(is_space).filter(|chunk| !chunk.is_empty())
}

/// Removes Wikipedia's `[edit]`, `[citation needed]`, and brackets that hold only digits or nothing.
fn without_citations(line: &str) -> Cow<'_, str> {
    let Some(first) = memchr(b'[', line.as_bytes()) else { return line.into() };
    let mut kept = line[..first].to_owned();
    for piece in line[first + 1..].split('[') {
        let named = ["edit", "citation needed"].iter().find_map(|name| piece.strip_prefix(name));
        match named.unwrap_or_else(|| piece.trim_start_matches(|first| is(first, DIGIT))).strip_prefix(']') {
            Some(rest) => kept.push_str(rest),
            None => kept.extend(["[", piece]),
        }
    }
    kept.into()
}

/// For each kind of [`Phrase`], whether the line has one.
fn phrases_in(line: &str, lowercased: &mut Vec<u8>) -> [bool; 3] {
    static SEARCH: LazyLock<AhoCorasick> = LazyLock::new(|| {
        let built = AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(PHRASES.map(|(text, _)| text));
        built.expect("a dozen short phrases are within the automaton's limits")
    });
    lowercased.clear();
    lowercased.extend(line.bytes().map(|byte| byte.to_ascii_lowercase()));
    let (mut has, mut from) = ([false; 3], 0);
    while let Some(found) = SEARCH.find(Input::new(lowercased).range(from..)) {
        has[PHRASES[found.pattern().as_usize()].1 as usize] = true;
        // Phrases can overlap.
        from = found.start() + 1;
    }
    has
}
