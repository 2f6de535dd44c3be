//! The direct decoders, which read the Parquet columns that stages compute on straight from their pages, without Arrow.
//!
//! [`load`] reads the page headers of each [`PageRange`]. Text is then either sent to a device as it is stored
//! ([`device`], which launches [`snappy`] and [`strings`]) or decoded on the host ([`text`]). Both use [`indices`] to
//! learn which string each row holds. [`spot_check`] decodes a few of a device's rows again, for an audit.
//! Lists of numbers are decoded by [`lists`] and [`shapes`].
//!
//! These decoders never report an error in a file. They [`decline`] whatever is unusual or damaged, and the general
//! decoder, which is the `parquet` crate, then either reads it or says what is wrong.

mod codec;
mod decline;
mod device;
pub mod header;
mod indices;
mod levels;
mod lists;
mod rle;
mod sample;
mod self_test;
mod shapes;
mod snappy;
mod spot_check;
mod stored;
mod strings;
#[cfg(test)]
mod tests;
mod text;
mod unknown;

use std::env;
use std::sync::LazyLock;

use parquet::basic::Type;

pub use decline::DeclineCounter;
pub use levels::rows_started;
pub use sample::{documents, prose};
pub use self_test::self_test_cases;
pub use stored::PageRange;

use self::decline::{DecodeError, DecodeResult, unless_declined};
use self::device::EncodedText;
use self::stored::{StoredPages, all_pages, find_pages};
use super::columns::put_decoded_text;
use super::reader::LoadOptions;
use crate::batch::{Batch, ColumnId, TensorType};
use crate::error::{Error, Result};
use crate::plan::ColumnKind;
use crate::store::Object;

/// Less text than this is decoded and encoded on the host, which takes a few milliseconds. A short job then loads no
/// kernels for it.
pub const MIN_DEVICE_BYTES: usize = 1 << 20;

/// Decodes the rows of `ranges` into column `id` of `batch`. Returns false if they are left to the general decoder.
pub fn load(
    object: &Object,
    ranges: &[PageRange],
    id: ColumnId,
    kind: &ColumnKind,
    options: &LoadOptions,
    batch: &mut Batch,
    declines: &DeclineCounter,
) -> Result<bool> {
    let first_decoder = FirstDecoder::chosen()?;
    let Some(column) =
        ranges.first().filter(|_| first_decoder != FirstDecoder::General).map(|first| first.column.column_descr())
    else {
        return Ok(false);
    };
    let loaded = match kind {
        ColumnKind::Text if column.physical_type() == Type::BYTE_ARRAY && column.max_rep_level() == 0 => {
            find_pages(object, ranges).and_then(|pages| load_text(&pages, id, options, batch, first_decoder, declines))
        }
        ColumnKind::Tensor(wanted) if lists::handles(column, wanted) => {
            find_pages(object, ranges).and_then(|pages| load_lists(&pages, id, wanted, batch))
        }
        _ => Err(DecodeError::Declined),
    };
    Ok(unless_declined(loaded)?.is_some())
}

fn load_text(
    pages: &[StoredPages],
    id: ColumnId,
    options: &LoadOptions,
    batch: &mut Batch,
    first_decoder: FirstDecoder,
    declines: &DeclineCounter,
) -> DecodeResult<()> {
    let is_large = all_pages(pages).map(|page| page.header.size).sum::<usize>() >= MIN_DEVICE_BYTES;
    let wants_device = first_decoder == FirstDecoder::Device
        || (first_decoder == FirstDecoder::Automatic && is_large && !declines.too_many());
    if wants_device
        && options.on_device.contains(&id)
        && let Some(encoded) = unless_declined(EncodedText::read(pages, options.pool, declines))?
    {
        batch.put_encoded(id, Box::new(encoded));
        return Ok(());
    }
    put_decoded_text(id, text::decode(pages, options.pool)?, batch);
    Ok(())
}

fn load_lists(pages: &[StoredPages], id: ColumnId, wanted: &TensorType, batch: &mut Batch) -> DecodeResult<()> {
    let column = lists::decode(pages, wanted, batch.pool())?;
    batch.count("tensor_bytes_read_directly", column.bytes.len() as u64);
    batch.put_host(id, column);
    Ok(())
}

/// The first decoder to try. `ROCPIPE_PAGES` sets it, to test or time one against another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FirstDecoder {
    Automatic,
    Device,
    Host,
    General,
}

impl FirstDecoder {
    pub fn chosen() -> Result<Self> {
        static CHOSEN: LazyLock<Result<FirstDecoder>> =
            LazyLock::new(|| match env::var_os("ROCPIPE_PAGES").unwrap_or_default().to_string_lossy().as_ref() {
                "" => Ok(FirstDecoder::Automatic),
                "device" => Ok(FirstDecoder::Device),
                "host" => Ok(FirstDecoder::Host),
                "stock" => Ok(FirstDecoder::General),
                other => {
                    Err(Error::usage(format!("ROCPIPE_PAGES is {other:?}; use device, host or stock, or unset it")))
                }
            });
        CHOSEN.clone()
    }
}
