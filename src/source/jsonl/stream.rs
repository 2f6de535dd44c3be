//! Reads a file's text as UTF-8. Its first bytes, not its name, say how it is compressed and encoded.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use liblzma::stream as xz;

use super::utf16::Utf16Reader;
use crate::source::file::InputFile;
use crate::store::Object;

const BUFFER_BYTES: usize = 128 << 10;

/// Requests to an object store start small, so that reading a sample stays cheap, and then double in size.
const FIRST_REMOTE_READ: usize = 512 << 10;
const MAX_REMOTE_READ: usize = 16 << 20;

/// The largest window that `zstd --long=31` uses. It is allocated only for a file that asks for it.
const ZSTD_WINDOW_LOG: u32 = 31;

/// The memory of a zstd decoder beside its window: its tables, and three blocks of 128 KiB.
const ZSTD_STATE_BYTES: usize = 640 << 10;

/// Above what `xz` needs for its largest dictionary, of 1.5 GiB. It is allocated only for a file that asks for it.
const XZ_MAX_BYTES: u64 = 2 << 30;

/// A bzip2 decoder takes four bytes for each byte of a block, and a block has up to 900,000.
const BZIP2_STATE_BYTES: usize = 4 << 20;

/// An upper bound on a gzip decoder's tables and its window of 32 KiB, or on the buffers for UTF-16.
const SMALL_STATE_BYTES: usize = 64 << 10;

pub(super) struct TextStream {
    pub reader: Box<dyn Read + Send>,
    /// The memory of the buffers and decoders behind `reader`.
    pub held_bytes: usize,
}

/// `consumed` is kept equal to the number of bytes that have been read from the file.
pub(super) fn open(input: &InputFile, consumed: Arc<AtomicU64>) -> io::Result<TextStream> {
    let read_ahead = if input.object.is_remote() { MAX_REMOTE_READ.min(input.object.len() as usize) } else { 0 };
    let file = Sequential { object: input.object.clone(), consumed, ahead: bytes::Bytes::new() };
    let TextStream { reader, held_bytes } = decode(BufReader::with_capacity(BUFFER_BYTES, file))?;
    Ok(TextStream { reader, held_bytes: read_ahead + BUFFER_BYTES + held_bytes })
}

/// The text of any file that may be compressed or in UTF-16, such as a list. A byte order mark is kept.
pub fn decode_text(stored: impl BufRead + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
    decode(stored).map(|stream| stream.reader)
}

fn decode(mut stored: impl BufRead + Send + 'static) -> io::Result<TextStream> {
    let (text, decoder_bytes): (Box<dyn Read + Send>, _) = match stored.fill_buf()? {
        [0x1f, 0x8b, ..] => (Box::new(flate2::bufread::MultiGzDecoder::new(stored)), SMALL_STATE_BYTES),
        // A frame, or a skippable frame such as pzstd starts with.
        head @ ([0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..]) => {
            let window = zstd_window(head).unwrap_or(0).min(1 << ZSTD_WINDOW_LOG) as usize;
            let mut decoder = zstd::Decoder::with_buffer(stored)?;
            decoder.window_log_max(ZSTD_WINDOW_LOG)?;
            (Box::new(decoder), ZSTD_STATE_BYTES + window)
        }
        head @ [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            let bytes = xz_decoder_bytes(head)?;
            let decoder = xz::Stream::new_stream_decoder(XZ_MAX_BYTES, xz::CONCATENATED)?;
            (Box::new(liblzma::bufread::XzDecoder::new_stream(stored, decoder)), bytes)
        }
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => {
            (Box::new(bzip2::bufread::MultiBzDecoder::new(stored)), BZIP2_STATE_BYTES)
        }
        _ => (Box::new(stored), 0),
    };
    let mut text = BufReader::new(text);
    let reader: Box<dyn Read + Send> = match text.fill_buf()? {
        [0xff, 0xfe, ..] | [b'{' | b'[', 0, ..] => Box::new(Utf16Reader::new(text, encoding_rs::UTF_16LE)),
        [0xfe, 0xff, ..] | [0, b'{' | b'[', ..] => Box::new(Utf16Reader::new(text, encoding_rs::UTF_16BE)),
        _ => Box::new(text),
    };
    Ok(TextStream { reader, held_bytes: decoder_bytes + SMALL_STATE_BYTES })
}

/// The size of the window that the first zstd frame in `head` needs (RFC 8878, section 3.1.1.1). The `zstd` crate gives
/// it only through its experimental API. Returns `None` for a damaged header, which the decoder will report.
fn zstd_window(mut head: &[u8]) -> Option<u64> {
    const SINGLE_SEGMENT: u8 = 1 << 5;
    while let &[0x50..=0x5f, 0x2a, 0x4d, 0x18, a, b, c, d, ref skipped @ ..] = head {
        head = skipped.get(u32::from_le_bytes([a, b, c, d]) as usize..)?;
    }
    let content_size = zstd::zstd_safe::get_frame_content_size(head).ok()?;
    let &[_, _, _, _, flags, descriptor, ..] = head else { return None };
    if flags & SINGLE_SEGMENT != 0 {
        return content_size;
    }
    let base = 1u64 << (10 + (descriptor >> 3));
    let window = base + base / 8 * u64::from(descriptor & 7);
    Some(content_size.map_or(window, |size| size.min(window)))
}

/// The memory that the first xz block in `head` needs, which is mostly its dictionary. The `liblzma` crate does not
/// give the figure. But a decoder that has stopped at its limit refuses any lower one, so it can be searched for.
fn xz_decoder_bytes(head: &[u8]) -> io::Result<usize> {
    let mut decoder = xz::Stream::new_stream_decoder(1, xz::CONCATENATED)?;
    // Damage is left for the real decoder to report.
    let _ = decoder.process(head, &mut [0], xz::Action::Run);
    let (mut refused, mut enough) = (0, XZ_MAX_BYTES);
    while enough - refused > 1 {
        let limit = refused.midpoint(enough);
        match decoder.set_memlimit(limit) {
            Ok(()) => enough = limit,
            Err(_) => refused = limit,
        }
    }
    Ok(enough as usize)
}

/// Reads a file from its start to its end.
struct Sequential {
    object: Arc<Object>,
    consumed: Arc<AtomicU64>,
    /// The bytes that a remote read fetched beyond those that were asked for.
    ahead: bytes::Bytes,
}

impl Read for Sequential {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let at = self.consumed.load(Ordering::Relaxed);
        let mut len = into.len().min((self.object.len() - at) as usize);
        if self.object.is_remote() && len > 0 {
            if self.ahead.is_empty() {
                let end = at + (at as usize).clamp(FIRST_REMOTE_READ, MAX_REMOTE_READ) as u64;
                self.ahead = self.object.read(at..end.min(self.object.len())).map_err(io::Error::other)?;
            }
            len = len.min(self.ahead.len());
            into[..len].copy_from_slice(&self.ahead.split_to(len));
        } else if len > 0 {
            self.object.read_into(at, &mut into[..len]).map_err(io::Error::other)?;
        }
        self.consumed.store(at + len as u64, Ordering::Relaxed);
        Ok(len)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_xz_decoder_is_counted_with_the_dictionary_that_its_file_asks_for() {
        for (preset, dictionary) in [(0, 256 << 10), (3, 4 << 20)] {
            let bytes = xz_decoder_bytes(&liblzma::encode_all(&b"{}"[..], preset).unwrap()).unwrap();
            assert!((dictionary..dictionary + (128 << 10)).contains(&bytes), "preset {preset}: {bytes}");
        }
    }
}
