//! Narrows what a template wrote for an assistant's message to its turn: from after the header through the end-of-turn
//! token.
//!
//! The header is what the model is given and does not write, so it is the template's generation prompt. An earlier turn
//! may have only the start of that, such as the role without `<think>`.

use std::cmp::Reverse;
use std::ops::Range;

use aho_corasick::{AhoCorasick, Anchored, Input, MatchKind, StartKind};
use regex::Regex;

use super::probe::{Probed, REPLY, Traced};
use super::trace::OutputRange;

/// A header is cut only between these, so that `<think>` and `<tool_call>` have no start in common.
const UNIT: &str = r"(?s)<[^<>]*>|\[[^\[\]]*\]|\w+|.";

pub struct Turns {
    /// What every turn of a plain dialogue starts with.
    header: String,
    /// Everything that may come before a turn, the longest first.
    openings: Vec<String>,
    /// What follows a reply, or nothing if the next token ends the turn, as in GLM.
    ending: String,
    /// What follows the ending only if another message does, such as that one's header.
    separator: String,
    added_tokens: AhoCorasick,
}

impl Turns {
    pub fn learn(probed: &Probed, added_tokens: &[&str]) -> Result<Self, String> {
        let Probed { generation_prompt, dialogue, others } = probed;
        let unit = Regex::new(UNIT).expect("the constant is a regular expression");
        let prompts = Vec::from_iter(unit.find_iter(generation_prompt).map(|it| &generation_prompt[..it.end()]));
        let replies: Vec<_> = around_replies(dialogue).collect();
        let &(first, ending) = replies.first().ok_or("it does not print each message within a loop over them")?;
        let last_ending = replies.last().map(|(_, after)| after.trim()).filter(|last| !last.is_empty());
        let separator = last_ending.and_then(|last| ending.trim().strip_prefix(last)).unwrap_or_default();
        let ending = ending.trim().strip_suffix(separator).unwrap_or_default().to_owned();
        let is_shared = |prompt: &&&str| replies.iter().all(|(before, _)| before.starts_with(**prompt));
        let header = prompts.iter().rfind(is_shared).copied().unwrap_or(first);

        let rests = Vec::from_iter(prompts.iter().filter_map(|prompt| prompt.strip_prefix(header)).chain([""]));
        let mut openings = Vec::new();
        for (before, _) in [dialogue].into_iter().chain(others).flat_map(around_replies) {
            // The turn of the message before may be closed here, or the header left out.
            let known =
                before.find(header).filter(|_| !header.is_empty()).map_or(before, |at| &before[..at + header.len()]);
            openings.extend(rests.iter().map(|rest| format!("{known}{rest}")));
        }
        openings.sort_by_key(|opening| Reverse(opening.len()));
        let mut search = AhoCorasick::builder();
        let search = search.match_kind(MatchKind::LeftmostLongest).start_kind(StartKind::Anchored);
        let added_tokens = search.build(added_tokens).map_err(|it| it.to_string())?;
        Ok(Self { header: header.to_owned(), openings, ending, separator: separator.to_owned(), added_tokens })
    }

    /// In order. None is empty.
    pub fn spans(&self, text: &str, ranges: &[OutputRange]) -> Vec<Range<usize>> {
        let turns = ranges.iter().enumerate().filter(|(_, range)| range.is_assistant);
        let spans = turns.map(|(index, range)| {
            let Range { mut start, end } = range.bytes;
            // The first iteration may write a default system message too.
            if index == 0 {
                start += text[start..end].find(&self.header).unwrap_or(0);
            }
            let opening = self.openings.iter().find(|opening| text[start..end].starts_with(*opening));
            start += opening.map_or(0, String::len);
            let is_open = range.is_interrupted || self.ending.is_empty();
            let closed = is_open.then(|| self.end_of_next_token(text, end)).flatten();
            let turn = text[start..end].trim_end();
            start..closed.unwrap_or(start + turn.strip_suffix(&self.separator).unwrap_or(turn).len())
        });
        spans.filter(|span| !span.is_empty()).collect()
    }

    pub fn describe(&self) -> String {
        let start =
            if self.header.trim().is_empty() { "from its start".into() } else { format!("after {:?}", self.header) };
        let end = if self.ending.is_empty() { "the next added token".into() } else { format!("{:?}", self.ending) };
        format!("each assistant's turn, {start} and through {end}")
    }

    fn end_of_next_token(&self, text: &str, at: usize) -> Option<usize> {
        Some(self.added_tokens.find(Input::new(text).range(at..).anchored(Anchored::Yes))?.end())
    }
}

/// For each reply of a probe, what was written for it before and after its content.
fn around_replies(probe: &Traced) -> impl Iterator<Item = (&str, &str)> {
    let turns = probe.ranges.iter().filter(|range| range.is_assistant);
    turns.filter_map(|range| probe.text[range.bytes.clone()].split_once(REPLY))
}
