//! What the `count` pass stores of each training document: its sampling key in two halves, upper first, and its tokens.

use arrow_buffer::Buffer;
use arrow_buffer::bit_util::{get_bit, set_bit};
use parking_lot::Mutex;

use super::draw::Document;
use crate::batch::{Batch, HostColumn, LayoutBuilder};
use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::job::parallel;
use crate::job::passes::scan::{
    FIRST_KEY_SECTION, KEY_RANGES, KeyShape, RowKeys, Scanned, ScannedPart, WEIGHTS_SECTION,
};
use crate::job::passes::verdicts::rows_changed;
use crate::sink::{ALL_KEYS, Draws, Keys, NOT_DRAWN, Order, Sink};
use crate::source::{self, AddedMemory, Reader};

pub const KEY_SHAPE: KeyShape = KeyShape { len: 3, bytes_per_row: 3 * size_of::<u32>(), has_weights: true };
const KEYS_PER_SECTION: u128 = ALL_KEYS.end / KEY_RANGES as u128;

/// The keys of a batch that all stages have run on. Rows that are dropped or held out have none.
pub fn sampling_keys(batch: &Batch, input: &str, sink: &Sink) -> Result<RowKeys> {
    let mix = sink.mix.as_ref().ok_or_else(|| Error::internal("tokens were counted for no mix"))?;
    let (order, tokens) = (Order::new(mix.seed, input), mix.tokens_by_row(batch)?);
    let mut training = sink.training_rows(batch, input)?.into_iter().peekable();
    let (mut layout, mut values) = (LayoutBuilder::new(1, batch.rows()), Vec::new());
    for (row, tokens) in (0..).zip(tokens) {
        if training.next_if_eq(&row).is_none() {
            layout.push_null();
            continue;
        }
        let key = order.sampling_key(batch.origin().first_row + u64::from(row));
        layout.push(&[KEY_SHAPE.len]);
        values.extend([(key >> 32) as i32, key as i32, tokens as i32]);
    }
    Ok(RowKeys { keys: HostColumn::from_vec(layout.finish()?, values), groups: None, ranks: None })
}

/// Calls `each` with the row's index in the part and the document, for every document that has one of these `keys`.
fn visit_part(part: &ScannedPart, keys: &Keys, mut each: impl FnMut(usize, Document)) -> Result<()> {
    let [first, end] = [keys.start / KEYS_PER_SECTION, keys.end.div_ceil(KEYS_PER_SECTION)];
    for frame in part.file.frames(FIRST_KEY_SECTION + first as usize..FIRST_KEY_SECTION + end as usize)? {
        for entry in frame?.as_chunks::<{ KEY_SHAPE.entry_bytes() }>().0 {
            let [upper, lower, tokens, row] = bytemuck::cast::<_, [[u8; 4]; 4]>(*entry).map(u32::from_le_bytes);
            let key = u64::from(upper) << 32 | u64::from(lower);
            if keys.contains(&key.into()) {
                each(row as usize, Document { key, tokens: tokens.into() });
            }
        }
    }
    Ok(())
}

/// The keys of all parts of one `[[input]]` table.
pub struct InputKeys<'a> {
    parts: Vec<&'a ScannedPart>,
    pub documents: u64,
    /// The tokens in each of some equal ranges of keys.
    pub sums: Vec<u64>,
    cancel: &'a Cancel,
}

impl<'a> InputKeys<'a> {
    pub fn read(parts: impl Iterator<Item = &'a ScannedPart>, cancel: &'a Cancel) -> Result<Self> {
        let parts: Vec<_> = parts.filter(|part| part.facts.rows.rows_with_keys > 0).collect();
        let sums = Mutex::new(vec![0; KEY_RANGES]);
        parallel::try_for_each(&parts, cancel, |part| {
            let frames = part.file.section(WEIGHTS_SECTION)?.collect::<Result<Vec<_>>>()?.concat();
            sums.lock().iter_mut().zip(frames.as_chunks().0).for_each(|(sum, &more)| *sum += u64::from_le_bytes(more));
            Ok(())
        })?;
        let documents = parts.iter().map(|part| part.facts.rows.rows_with_keys).sum();
        Ok(Self { parts, documents, sums: sums.into_inner(), cancel })
    }

    /// Gives `each` the documents that have these `keys`, in any order.
    pub fn visit(&self, keys: &Keys, each: &mut (dyn FnMut(Document) + Send)) -> Result<()> {
        let each = Mutex::new(each);
        parallel::try_for_each(&self.parts, self.cancel, |part| {
            let mut documents = Vec::new();
            visit_part(part, keys, |_, document| documents.push(document))?;
            documents.into_iter().for_each(&mut *each.lock());
            Ok(())
        })
    }
}

/// Makes `reader` drop the training rows that the mix does not take.
pub fn drop_undrawn(part: &ScannedPart, draws: &Draws, reader: Box<dyn Reader>) -> Result<Box<dyn Reader>> {
    if draws.whole_epochs > 0 {
        return Ok(reader);
    }
    let Scanned { input, rows, counts, .. } = &part.facts;
    let (input, all_rows) = (input.clone(), rows.first_row..rows.first_row + counts.rows_in);
    let mut undrawn = vec![0; counts.rows_in.div_ceil(8) as usize];
    visit_part(part, &ALL_KEYS, |row, document| {
        if draws.copies(document.key) == 0 {
            set_bit(&mut undrawn, row);
        }
    })?;
    let (memory, undrawn) = (AddedMemory { held_bytes: undrawn.len(), bytes_per_row: 0 }, Buffer::from_vec(undrawn));
    Ok(source::amend(reader, memory, move |rows| {
        if rows.start < all_rows.start || rows.end > all_rows.end {
            return Err(rows_changed(&input));
        }
        let (undrawn, start) = (undrawn.clone(), (rows.start - all_rows.start) as usize);
        Ok(Box::new(move |batch| {
            let rows = (0..batch.rows()).filter(|row| get_bit(&undrawn, start + row));
            rows.for_each(|row| batch.drop_row(row, NOT_DRAWN));
            Ok(())
        }))
    }))
}
