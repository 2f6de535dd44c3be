//! Launches the kernels of `hip/quality_lines.hip`.

use super::Measurer;
use super::bitmaps::{Bitmap, Span};
use super::kernels::SearchedStrings;
use super::text::MarkedText;
use crate::error::Result;
use crate::gpu::{DeviceSlice, Slot, args, kernel_struct};
use crate::quality::FineWeb;

kernel_struct! {
    struct Segments {
        ends: Bitmap,
        spans: DeviceSlice<Span>,
        hashes: DeviceSlice<u64>,
        keys: DeviceSlice<u64>,
        count: u32,
    }
}

impl Measurer<'_> {
    fn list_segments(&self, ends: Bitmap, count: usize, slot: &mut Slot) -> Result<Segments> {
        let (spans, zeros) = (self.kernels.list_spans(ends, slot.alloc(count)?, slot)?, slot.zeroed(3 * count)?);
        Ok(Segments {
            ends,
            spans,
            hashes: zeros.slice(0..count),
            keys: zeros.slice(count..3 * count),
            count: count as u32,
        })
    }

    fn hash_segments(&self, marked: &MarkedText, segments: Segments, slot: &mut Slot) -> Result<Segments> {
        self.kernels.launch("hash_segments", segments.ends.windows(), &args![marked.text, segments], slot)?;
        Ok(segments)
    }

    fn hashed_lines(&self, marked: &MarkedText, slot: &mut Slot) -> Result<Segments> {
        self.hash_segments(marked, self.list_segments(marked.text.newlines, marked.newlines, slot)?, slot)
    }

    pub(super) fn count_repeats(&self, marked: &MarkedText, slot: &mut Slot) -> Result<()> {
        let Self { kernels, results, .. } = *self;
        slot.scratch(|slot| {
            let (text, count) = (marked.text, marked.paragraph_ends);
            let paragraphs = self.list_segments(text.paragraph_ends, count, slot)?;
            kernels.launch("trim_paragraphs", count, &args![text, paragraphs], slot)?;
            self.hash_segments(marked, paragraphs, slot)?;
            kernels.launch("count_repeated_paragraphs", count, &args![text, paragraphs, results], slot)
        })?;
        slot.scratch(|slot| {
            let args = args![marked.text, self.hashed_lines(marked, slot)?, results];
            kernels.launch("count_repeated_lines", marked.newlines, &args, slot)
        })
    }

    pub(super) fn count_gopher_lines(&self, marked: &MarkedText, slot: &mut Slot) -> Result<()> {
        slot.scratch(|slot| {
            let spans = self.kernels.list_spans(marked.text.breaks, slot.alloc(marked.breaks)?, slot)?;
            let args = args![marked.text, spans, marked.breaks as u32, self.results];
            self.kernels.launch("count_gopher_lines", marked.breaks, &args, slot)
        })
    }

    pub(super) fn count_fineweb_lines(
        &self,
        set: &FineWeb,
        stop_chars: SearchedStrings,
        marked: &MarkedText,
        slot: &mut Slot,
    ) -> Result<()> {
        slot.scratch(|slot| {
            let args =
                args![marked.text, self.hashed_lines(marked, slot)?, stop_chars, set.short_line_length, self.results];
            self.kernels.launch("count_fineweb_lines", marked.newlines, &args, slot)
        })
    }
}
