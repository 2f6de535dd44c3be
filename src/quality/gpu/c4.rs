//! Launches the kernels of `hip/quality_c4.hip`.

use bytemuck::{Pod, Zeroable};

use super::Measurer;
use super::bitmaps::{Bitmap, Bitmaps, Span};
use super::text::MarkedText;
use crate::error::Result;
use crate::gpu::{DeviceSlice, Slot, args, kernel_struct};
use crate::quality::c4::{C4, PHRASES};

/// `Phrase` in the kernels.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct PhraseEntry {
    bytes: [u8; 24],
    len: u32,
    kind: u32,
}

impl PhraseEntry {
    pub fn all() -> [Self; PHRASES.len()] {
        PHRASES.map(|(text, kind)| {
            let mut entry = Self { len: text.len() as u32, kind: kind as u32, ..Self::zeroed() };
            entry.bytes[..text.len()].copy_from_slice(text.as_bytes());
            entry
        })
    }
}

kernel_struct! {
    struct Rules {
        filter_no_terminal_punct: u32,
        min_words_per_line: u32,
        max_word_length: u32,
        filter_javascript: u32,
        filter_policy: u32,
    }
}

impl From<&C4> for Rules {
    fn from(set: &C4) -> Self {
        Self {
            filter_no_terminal_punct: set.filter_no_terminal_punct.into(),
            min_words_per_line: set.min_words_per_line.unwrap_or(0),
            max_word_length: set.max_word_length.unwrap_or(u32::MAX),
            filter_javascript: set.filter_javascript.into(),
            filter_policy: set.filter_policy.into(),
        }
    }
}

kernel_struct! {
    struct Marks {
        uncited: Bitmap,
        uncited_solid: Bitmap,
        long_words: Bitmap,
        lorem_ipsum: Bitmap,
        javascript: Bitmap,
        policy: Bitmap,
        curly_brackets: Bitmap,
    }
}

kernel_struct! {
    struct Kept {
        lines: DeviceSlice<Span>,
        extents: DeviceSlice<Span>,
        line_count: u32,
    }
}

impl Measurer<'_> {
    /// Adds C4's counts, and returns the edited text.
    pub(super) fn edit(
        &self,
        set: &C4,
        marked: &MarkedText,
        phrases: DeviceSlice<PhraseEntry>,
        slot: &mut Slot,
    ) -> Result<MarkedText> {
        let text = marked.text;
        let bitmaps = Bitmaps::new(text.bytes.len(), slot)?;
        let [kept] = bitmaps.each();
        slot.scratch(|slot| self.mark_kept(set, marked, phrases, kept, slot))?;
        bitmaps.rank(0..1, self.kernels, slot)?;
        let [len] = bitmaps.totals(slot)?;
        let bytes = slot.alloc(len)?;
        self.kernels.keep_bytes(text.bytes, kept, Some(text.breaks), bytes, slot)?;
        let edited = self.mark_text(bytes, slot)?;
        self.kernels.launch("count_sentences", edited.text.solid.windows(), &args![edited.text, self.results], slot)?;
        Ok(edited)
    }

    /// Writes the bits of `out`, which say which bytes the edited text has.
    fn mark_kept(
        &self,
        set: &C4,
        marked: &MarkedText,
        phrases: DeviceSlice<PhraseEntry>,
        out: Bitmap,
        slot: &mut Slot,
    ) -> Result<()> {
        let (kernels, text, rules, windows) = (self.kernels, marked.text, Rules::from(set), out.windows());
        let bitmaps = Bitmaps::new(text.bytes.len(), slot)?;
        let all @ [uncited, uncited_solid, long_words, lorem_ipsum, javascript, policy, curly_brackets] =
            bitmaps.each();
        let marks = Marks { uncited, uncited_solid, long_words, lorem_ipsum, javascript, policy, curly_brackets };

        slot.fill(uncited.bits, u8::MAX)?;
        if set.remove_citations {
            kernels.launch("mark_citations", windows, &args![text, uncited], slot)?;
        }
        bitmaps.rank(0..1, kernels, slot)?;
        let bare = slot.alloc(text.bytes.len())?;
        kernels.keep_bytes(text.bytes, uncited, None, bare, slot)?;
        kernels.launch(
            "mark_phrases",
            windows,
            &args![text, bare, rules, phrases, phrases.len() as u32, marks],
            slot,
        )?;
        bitmaps.rank(1..all.len(), kernels, slot)?;

        let lines = marked.breaks;
        let spans = kernels.list_spans(text.breaks, slot.alloc(lines)?, slot)?;
        let kept = Kept { lines: slot.alloc(lines)?, extents: slot.zeroed(self.rows)?, line_count: lines as u32 };
        kernels.launch("judge_lines", lines, &args![text, spans, bare, rules, marks, kept, self.results], slot)?;
        kernels.launch("mark_kept", windows, &args![text, uncited, kept, out], slot)
    }
}
