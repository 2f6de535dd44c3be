//! Tokenizes on the CPU the rare rows that the kernels leave to it.

use std::ops::Range;

use crate::batch::DeviceColumn;
use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::gpu::Slot;
use crate::tokenizer::cpu::CpuEngine;
use crate::tokenizer::special_text::SpecialText;

/// Rows this close are downloaded together, because a download costs about as much as copying this many bytes.
const NEARBY_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct HostRows {
    pub rows: Vec<HostRow>,
    pub ids: Vec<u32>,
    pub text_bytes: u64,
    pub unknown_bytes: u64,
    pub special_text_rows: u64,
}

pub struct HostRow {
    pub row: usize,
    /// Its range in [`HostRows::ids`].
    pub ids: Range<usize>,
}

impl HostRows {
    pub fn encode(
        engine: &CpuEngine,
        special_text: &SpecialText,
        text: &DeviceColumn,
        rows: &[usize],
        cancel: &Cancel,
        slot: &mut Slot,
    ) -> Result<HostRows> {
        let mut encoded = HostRows::default();
        let range = |row: usize| text.layout.range(row);
        for nearby in rows.chunk_by(|&a, &b| range(b).start - range(a).end <= NEARBY_BYTES) {
            let span = range(nearby[0]).start..range(nearby[nearby.len() - 1]).end;
            let bytes = slot.download(text.bytes.slice(span.clone()))?;
            let mut encoder = engine.temporary_encoder(span.len(), cancel);
            for &row in nearby {
                let row_bytes = &bytes[range(row).start - span.start..range(row).end - span.start];
                let (first, row_text) = (encoded.ids.len(), device_text(row_bytes)?);
                encoded.unknown_bytes += encoder.encode(row_text, &mut encoded.ids)?;
                encoded.special_text_rows += u64::from(special_text.is_in(row_text));
                encoded.text_bytes += row_bytes.len() as u64;
                encoded.rows.push(HostRow { row, ids: first..encoded.ids.len() });
            }
        }
        Ok(encoded)
    }
}

pub fn device_text(bytes: &[u8]) -> Result<&str> {
    simdutf8::basic::from_utf8(bytes)
        .map_err(|error| Error::internal("text on the device is not UTF-8").caused_by(error))
}
