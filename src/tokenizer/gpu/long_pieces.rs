//! Encodes on the CPU the pieces that are too long for a model's kernel. The rest of their rows stays on the device.

use std::borrow::Cow;

use bytemuck::{Pod, Zeroable};

use super::host_rows::device_text;
use super::resources::DeviceResources;
use super::text::{Text, Tokens};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::gpu::{DeviceSlice, Kernel, Slot, args, kernel_struct};
use crate::tokenizer::cpu::{CpuEngine, WordEncoder};
use crate::tokenizer::spec::{PreTokenizer, SubwordSpec};
use crate::tokenizer::vocab::METASPACE;

const FILE: &str = "tokenize_long";

/// The tallies of [`Text`] that count the long pieces, and their bytes.
pub const TALLIES: usize = 2;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct LongPiece {
    start: u32,
    len: u32,
    row: u32,
    gathered_at: u32,
}

kernel_struct! {
    /// Where the `look_up` kernel lists them.
    pub struct LongPieces {
        list: DeviceSlice<LongPiece>,
        totals: DeviceSlice<u32>,
    }
}

impl LongPieces {
    /// Room for every piece of more than `max_bytes`.
    pub fn new(text: &Text, max_bytes: usize, slot: &mut Slot) -> Result<LongPieces> {
        Ok(LongPieces { list: slot.alloc(text.len() / max_bytes + 1)?, totals: text.tallies().slice(0..TALLIES) })
    }
}

/// The long pieces of a batch, on the host.
pub struct HostPieces {
    list: Vec<LongPiece>,
    bytes: arrow_buffer::Buffer,
}

impl HostPieces {
    pub fn retain_rows(&mut self, is_wanted: impl Fn(usize) -> bool) {
        self.list.retain(|piece| is_wanted(piece.row as usize));
    }

    pub fn bytes(&self) -> u64 {
        self.list.iter().map(|piece| u64::from(piece.len)).sum()
    }

    pub fn encode(&self, engine: &CpuEngine, spec: &SubwordSpec, cancel: &Cancel) -> Result<PieceIds> {
        let (mut encoder, mut encoded) = (WordEncoder::new(engine, spec), PieceIds::default());
        for piece in &self.list {
            let text = device_text(&self.bytes[piece.gathered_at as usize..][..piece.len as usize])?;
            let word: Cow<str> = match spec.pre_tokenizer {
                PreTokenizer::Metaspace { .. } => text.replace(' ', METASPACE).into(),
                _ => text.into(),
            };
            let ids = encoder.encode(&word, cancel)?;
            encoded.ranges.push([encoded.ids.len() as u32, piece.start, ids.len() as u32]);
            encoded.ids.extend(ids);
        }
        Ok(encoded)
    }
}

#[derive(Default)]
pub struct PieceIds {
    ids: Vec<u32>,
    /// For each piece: where its ids start, where it starts in the text, and how many ids it has.
    ranges: Vec<[u32; 3]>,
}

pub struct LongPieceKernels {
    gather: Kernel,
    place: Kernel,
}

impl LongPieceKernels {
    pub fn new(resources: &DeviceResources) -> Result<LongPieceKernels> {
        Ok(LongPieceKernels {
            gather: resources.kernel(FILE, "gather_pieces")?,
            place: resources.kernel(FILE, "place_tokens")?,
        })
    }

    /// `totals` are the text's tallies. Waits for the device, unless there is no long piece.
    pub fn download(
        &self,
        text: &Text,
        pieces: LongPieces,
        totals: &[u32],
        slot: &mut Slot,
    ) -> Result<Option<HostPieces>> {
        let &[count @ (1..), bytes, ..] = totals else { return Ok(None) };
        let (list, gathered) = (pieces.list.slice(0..count as usize), slot.alloc::<u8>(bytes as usize)?);
        slot.launch(&self.gather, list.len(), &args![text.bytes, list, gathered])?;
        let buffers = slot.download_all(&[list.cast(), gathered])?;
        Ok(Some(HostPieces { list: bytemuck::cast_slice(&buffers[0]).to_vec(), bytes: buffers[1].clone() }))
    }

    pub fn place(&self, encoded: &PieceIds, tokens: Tokens, slot: &mut Slot) -> Result<()> {
        let arguments = args![slot.upload(&encoded.ids)?, slot.upload(&encoded.ranges)?, tokens];
        slot.launch(&self.place, encoded.ranges.len(), &arguments)
    }
}
