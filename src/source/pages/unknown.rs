//! Finds the end of a page of an unknown type, whose header may hold any Thrift value.

use crate::source::thrift::{BINARY, BYTE, FALSE, I16, I32, I64, LIST, STRUCT, TRUE, ThriftError, ThriftReader};

// The protocol's numbers for the types that no known header has.
const DOUBLE: u8 = 7;
const SET: u8 = 10;
const MAP: u8 = 11;
const UUID: u8 = 13;

/// The id of `compressed_page_size` in a page header.
const STORED_BYTES_FIELD: u64 = 3;

/// Bounds the stack.
const MAX_DEPTH: usize = 32;

/// Reads a page header to its end, and returns the length of the page that follows it.
pub(super) fn stored_bytes(reader: &mut ThriftReader) -> Result<usize, ThriftError> {
    let (mut id, mut stored) = (0, None);
    loop {
        let field = reader.field_header()?;
        if field.is_stop() {
            return stored.ok_or(ThriftError::Invalid);
        }
        id = reader.field_id(field, id)?;
        match (id, field.kind) {
            (STORED_BYTES_FIELD, I32) => stored = usize::try_from(reader.i32()?).ok(),
            (_, kind) => skip_field(reader, kind, 0)?,
        }
    }
}

/// A boolean field has its value in its header, unlike a boolean in a list.
fn skip_field(reader: &mut ThriftReader, kind: u8, depth: usize) -> Result<(), ThriftError> {
    if matches!(kind, TRUE | FALSE) { Ok(()) } else { skip_value(reader, kind, depth) }
}

/// Every value takes at least a byte, so a false count ends with the input.
fn skip_value(reader: &mut ThriftReader, kind: u8, depth: usize) -> Result<(), ThriftError> {
    match kind {
        _ if depth == MAX_DEPTH => Err(ThriftError::Invalid),
        TRUE | FALSE | BYTE => reader.byte().map(drop),
        I16 | I32 | I64 => reader.varint().map(drop),
        DOUBLE => (0..8).try_for_each(|_| reader.byte().map(drop)),
        UUID => (0..16).try_for_each(|_| reader.byte().map(drop)),
        BINARY => reader.skip_binary(),
        LIST | SET => {
            let header = reader.byte()?;
            let len = if header >> 4 == 0xf { reader.varint()? } else { u64::from(header >> 4) };
            (0..len).try_for_each(|_| skip_value(reader, header & 0xf, depth + 1))
        }
        MAP => {
            let len = reader.varint()?;
            let kinds = if len > 0 { reader.byte()? } else { 0 };
            (0..len).flat_map(|_| [kinds >> 4, kinds & 0xf]).try_for_each(|kind| skip_value(reader, kind, depth + 1))
        }
        STRUCT => loop {
            let field = reader.field_header()?;
            if field.is_stop() {
                return Ok(());
            }
            reader.field_id(field, 0)?;
            skip_field(reader, field.kind, depth + 1)?;
        },
        _ => Err(ThriftError::Invalid),
    }
}
