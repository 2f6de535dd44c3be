//! Page compression.

use std::cell::RefCell;

use bytes::Bytes;
use parquet::basic::{Compression, ZstdLevel};

use super::chunk::PAGE_BYTES;
use crate::error::{Error, Result};

/// The level that the `parquet` crate's writer also uses.
const ZSTD_LEVEL: i32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None,
    Snappy,
    Lz4,
    Zstd,
}

/// What a thread keeps from one page to the next.
#[derive(Default)]
struct Scratch {
    joined: Vec<u8>,
    zstd: Option<zstd::bulk::Compressor<'static>>,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

impl Codec {
    pub fn parquet(self) -> Compression {
        match self {
            Self::None => Compression::UNCOMPRESSED,
            Self::Snappy => Compression::SNAPPY,
            Self::Lz4 => Compression::LZ4_RAW,
            Self::Zstd => Compression::ZSTD(ZstdLevel::default()),
        }
    }

    /// A page's body as it is stored. Without compression, no byte of `buffers` is touched.
    pub fn compress(self, buffers: Vec<Bytes>) -> Result<Vec<Bytes>> {
        let compress: fn(&mut Scratch, &[u8]) -> std::io::Result<Vec<u8>> = match self {
            Self::None => return Ok(buffers),
            Self::Snappy => |_, body| Ok(snap::raw::Encoder::new().compress_vec(body)?),
            Self::Lz4 => |_, body| Ok(lz4_flex::block::compress(body)),
            Self::Zstd => Scratch::zstd,
        };
        let stored = SCRATCH.with_borrow_mut(|scratch| {
            if let [body] = &buffers[..] {
                return compress(scratch, body);
            }
            let mut joined = std::mem::take(&mut scratch.joined);
            buffers.iter().for_each(|buffer| joined.extend_from_slice(buffer));
            let stored = compress(scratch, &joined);
            // Otherwise one huge row would keep its memory for the rest of the run.
            joined.clear();
            joined.shrink_to(4 * PAGE_BYTES);
            scratch.joined = joined;
            stored
        });
        let mut stored = stored.map_err(|error| Error::output("cannot compress a page").caused_by(error))?;
        stored.shrink_to_fit();
        Ok(vec![stored.into()])
    }
}

impl Scratch {
    fn zstd(&mut self, body: &[u8]) -> std::io::Result<Vec<u8>> {
        let compressor = match &mut self.zstd {
            Some(compressor) => compressor,
            none => none.insert(zstd::bulk::Compressor::new(ZSTD_LEVEL)?),
        };
        compressor.compress(body)
    }
}
