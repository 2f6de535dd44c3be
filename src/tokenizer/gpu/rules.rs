//! Builds the table of hip/tokenize_rules.h, which says what each character is rewritten to.

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;
use unicode_normalization_alignments::char::{canonical_combining_class, compose, decompose_canonical};

use super::spaces::{DroppedSpaces, whitespace};
use super::tables::Pair;
use crate::tokenizer::normalizer::{BertOptions, Charsmap, GraphemeRole, Normalizer, normalize_bert_char};
use crate::tokenizer::spec::{PreTokenizer, SubwordSpec};
use crate::tokenizer::vocab::METASPACE_CHAR;

const EXPANDS: u16 = 1;
const CHANGES_ALONE: u16 = 2;
const JOINS_PREVIOUS: u16 = 4;
const NOT_BY_TABLE: u16 = 8;
const CONTROL: u16 = 16;
const MAY_JOIN_PREVIOUS: u16 = 32;

/// NFC changes no character from here on. Under BERT's normalizer or a charsmap, a row with one of these rare characters
/// goes to the host.
const TABLE_END: char = '\u{30000}';

/// A row goes to the host if a charsmap makes some part of it more than this many times as long. NFKC's worst is 11.
pub const MAX_CHARSMAP_GROWTH: usize = 11;

/// The kernels' path for ASCII text needs every character of it to become one byte or none.
pub fn keeps_ascii_short(charsmap: &Charsmap) -> bool {
    ('\0'..='\x7F').filter_map(|c| charsmap.replacement(c)).all(|new| new.len() <= 1)
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Rule {
    expansion_start: u32,
    expansion_len: u8,
    combining_class: u8,
    flags: u16,
}

#[derive(Default)]
pub struct RuleTable {
    /// One for each code point. The last also applies to all later code points.
    pub rules: Vec<Rule>,
    /// A charsmap's rules for whole graphemes, by the value of their leaf.
    pub by_leaf: Vec<Rule>,
    pub expansions: Vec<u32>,
    pub compositions: Vec<Pair>,
}

impl RuleTable {
    pub fn new(spec: &SubwordSpec) -> RuleTable {
        let mut table = match &spec.normalizer {
            Normalizer::Nfc => RuleTable::nfc(),
            Normalizer::Bert(options) => RuleTable::bert(*options),
            Normalizer::Charsmap(charsmap) => RuleTable::charsmap(charsmap),
            Normalizer::None | Normalizer::Metaspace { .. } => RuleTable::unchanged('\u{3000}' as usize + 1),
        };
        if matches!(spec.pre_tokenizer, PreTokenizer::Metaspace { .. }) {
            table.write_spaces(DroppedSpaces::of(spec));
        }
        table
    }

    pub fn keeps_ascii(&self) -> bool {
        self.rules[..0x80].iter().all(|rule| rule.flags & CHANGES_ALONE == 0)
    }

    fn unchanged(characters: usize) -> RuleTable {
        RuleTable { rules: vec![Rule::zeroed(); characters + 1], ..RuleTable::default() }
    }

    fn expansion(&mut self, into: &[char], flags: u16) -> Rule {
        let expansion_start = self.expansions.len() as u32;
        self.expansions.extend(into.iter().map(|&c| u32::from(c)));
        Rule { expansion_start, expansion_len: into.len() as u8, combining_class: 0, flags: EXPANDS | flags }
    }

    fn expand(&mut self, c: char, into: &[char], flags: u16) {
        let old = self.rules[c as usize];
        self.rules[c as usize] =
            Rule { combining_class: old.combining_class, ..self.expansion(into, old.flags | flags) };
    }

    /// Makes the rules write a space for each `▁`, and for all whitespace if the pre-tokenizer splits at that.
    fn write_spaces(&mut self, dropped: DroppedSpaces) {
        let others = whitespace().filter(|&c| dropped == DroppedSpaces::All && c != ' ');
        let spaces: Vec<char> = others.chain([METASPACE_CHAR]).collect();
        for &c in &spaces {
            if self.rules[c as usize].flags & EXPANDS == 0 {
                self.expand(c, &[c], CHANGES_ALONE);
            }
        }
        for rule in self.rules.iter_mut().chain(&mut self.by_leaf) {
            let expansion = &mut self.expansions[rule.expansion_start as usize..][..rule.expansion_len.into()];
            // A `▁` is never dropped, but the kernels cannot tell it from a space.
            if dropped != DroppedSpaces::None && expansion.contains(&METASPACE_CHAR.into()) {
                rule.flags |= NOT_BY_TABLE;
            }
            for code in expansion.iter_mut().filter(|code| spaces.iter().any(|&c| u32::from(c) == **code)) {
                *code = ' '.into();
            }
        }
    }

    fn nfc() -> RuleTable {
        let mut table = RuleTable::unchanged(TABLE_END as usize);
        let mut chars = Vec::new();
        for c in '\0'..TABLE_END {
            table.rules[c as usize].combining_class = canonical_combining_class(c);
            chars.clear();
            decompose_canonical(c, |decomposed| chars.push(decomposed));
            if chars != [c] {
                let composition = last_composition(&chars).filter(|pair| pair.result == u32::from(c));
                table.expand(c, &chars, if composition.is_some() { 0 } else { CHANGES_ALONE });
                table.compositions.extend(composition);
            }
        }
        for pair in &table.compositions {
            table.rules[pair.right as usize].flags |= JOINS_PREVIOUS;
        }
        for code in 0..table.rules.len() {
            let rule = table.rules[code];
            let first =
                if rule.flags & EXPANDS == 0 { code } else { table.expansions[rule.expansion_start as usize] as usize };
            if table.rules[first].combining_class != 0 || table.rules[first].flags & JOINS_PREVIOUS != 0 {
                table.rules[code].flags |= JOINS_PREVIOUS;
            }
        }
        table
    }

    fn bert(options: BertOptions) -> RuleTable {
        let mut table = RuleTable::unchanged(TABLE_END as usize);
        let (mut text, mut chars) = (String::new(), Vec::new());
        for c in '\0'..TABLE_END {
            text.clear();
            let stands_alone = normalize_bert_char(c, options, &mut text);
            chars.clear();
            chars.extend(text.chars());
            if !stands_alone {
                table.rules[c as usize].flags = NOT_BY_TABLE;
            } else if chars != [c] {
                table.expand(c, &chars, CHANGES_ALONE);
            }
        }
        table.rules[TABLE_END as usize].flags = NOT_BY_TABLE;
        table
    }

    fn charsmap(charsmap: &Charsmap) -> RuleTable {
        let mut table = RuleTable::unchanged(TABLE_END as usize);
        let found: Vec<_> =
            ('\0'..TABLE_END).into_par_iter().map(|c| (c, GraphemeRole::of(c), charsmap.replacement(c))).collect();
        for (c, role, replacement) in found {
            let mut rule = replacement.map_or(Rule::zeroed(), |new| table.replacement(c.len_utf8(), new));
            rule.flags |= match role {
                GraphemeRole::Base => 0,
                GraphemeRole::Control => CONTROL,
                GraphemeRole::Extend => JOINS_PREVIOUS,
                GraphemeRole::Prepend => NOT_BY_TABLE,
                GraphemeRole::Contextual => MAY_JOIN_PREVIOUS,
            };
            table.rules[c as usize] = rule;
        }
        table.rules[TABLE_END as usize].flags = NOT_BY_TABLE;
        for (leaf, new) in charsmap.leaves() {
            table.by_leaf.resize(table.by_leaf.len().max(leaf + 1), Rule::zeroed());
            // A grapheme of several characters has at least two bytes.
            table.by_leaf[leaf] = table.replacement(2, new);
        }
        table
    }

    fn replacement(&mut self, old_bytes: usize, new: &str) -> Rule {
        if new.len() > old_bytes * MAX_CHARSMAP_GROWTH {
            return self.expansion(&[], CHANGES_ALONE | NOT_BY_TABLE);
        }
        self.expansion(&Vec::from_iter(new.chars()), CHANGES_ALONE)
    }
}

/// The last step of composing all of `chars` into one character, if they do compose.
fn last_composition(chars: &[char]) -> Option<Pair> {
    let [first, middle @ .., right] = chars else { return None };
    let left = middle.iter().try_fold(*first, |left, &right| compose(left, right))?;
    Some(Pair { left: left.into(), right: (*right).into(), result: compose(left, *right)?.into() })
}
