//! Parses page headers. The `parquet` crate keeps its own parser private.

use super::unknown;
use crate::source::thrift::{BINARY, FALSE, I32, I64, STRUCT, TRUE, ThriftError, ThriftReader};

/// The deepest nesting of structs: a page header, its data page header, and the statistics in that.
const MAX_DEPTH: usize = 3;
/// One more than the largest field id that is read.
const FIELDS: usize = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageHeader {
    /// The length of the header itself.
    pub len: usize,
    /// The length of the page as it is stored after the header (`compressed_page_size`).
    pub stored: usize,
    /// The length of the page once it is decompressed (`uncompressed_page_size`).
    pub size: usize,
    /// For a data page, the number of levels, so nulls and empty lists count. For a dictionary, the number of entries.
    pub values: usize,
    pub kind: PageKind,
    pub encoding: Encoding,
    pub crc: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PageKind {
    Dictionary,
    /// The levels are compressed together with the values. A flag is false if those levels use the deprecated encoding
    /// that came before RLE.
    V1 {
        repetition_is_rle: bool,
        definition_is_rle: bool,
    },
    /// Levels come first and are never compressed.
    V2 {
        rows: usize,
        nulls: usize,
        repetition_bytes: usize,
        definition_bytes: usize,
        compressed: bool,
    },
    /// An index page, or a type from a later version of the format. Readers skip it, so its `size` and `values` are 0.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Plain,
    Dictionary,
    Other,
}

// The format's numbers for page types and encodings.
const DATA_PAGE: usize = 0;
const DICTIONARY_PAGE: usize = 2;
const DATA_PAGE_V2: usize = 3;
const PLAIN: usize = 0;
const PLAIN_DICTIONARY: usize = 2;
const RLE: usize = 3;
const BIT_PACKED: usize = 4;
const RLE_DICTIONARY: usize = 8;

impl PageHeader {
    /// Parses the header at the start of `bytes`. The numbers below are field ids from the format's `parquet.thrift`.
    pub fn parse(bytes: &[u8]) -> Result<Self, ThriftError> {
        let mut reader = ThriftReader::new(bytes);
        if has_unknown_type(bytes) {
            let stored = unknown::stored_bytes(&mut reader)?;
            let (len, kind) = (bytes.len() - reader.remaining(), PageKind::Unknown);
            return Ok(Self { len, stored, size: 0, values: 0, kind, encoding: Encoding::Other, crc: None });
        }
        let page = Struct::parse(&mut reader, 1)?;
        let (kind, values, encoding) = match page.count(1)? {
            DATA_PAGE => {
                let data = page.only_child(5)?;
                let kind = PageKind::V1 { definition_is_rle: data.is_rle(3)?, repetition_is_rle: data.is_rle(4)? };
                (kind, data.count(1)?, data.count(2)?)
            }
            DICTIONARY_PAGE => {
                let dictionary = page.only_child(7)?;
                (PageKind::Dictionary, dictionary.count(1)?, dictionary.count(2)?)
            }
            DATA_PAGE_V2 => {
                let data = page.only_child(8)?;
                let kind = PageKind::V2 {
                    nulls: data.count(2)?,
                    rows: data.count(3)?,
                    definition_bytes: data.count(5)?,
                    repetition_bytes: data.count(6)?,
                    compressed: data.flags[7].unwrap_or(true),
                };
                (kind, data.count(1)?, data.count(4)?)
            }
            _ => return Err(ThriftError::Invalid),
        };
        let encoding = match (encoding, kind) {
            (PLAIN, _) | (PLAIN_DICTIONARY, PageKind::Dictionary) => Encoding::Plain,
            (PLAIN_DICTIONARY | RLE_DICTIONARY, _) => Encoding::Dictionary,
            _ => Encoding::Other,
        };
        let (len, size, stored) = (bytes.len() - reader.remaining(), page.count(2)?, page.count(3)?);
        Ok(Self { len, stored, size, values, kind, encoding, crc: page.numbers[4].map(|crc| crc as u32) })
    }
}

/// The type is a header's first field.
fn has_unknown_type(header: &[u8]) -> bool {
    let mut reader = ThriftReader::new(header);
    let is_type = reader.field_header().is_ok_and(|field| field.id_delta == 1 && field.kind == I32);
    let page_type = reader.i32().ok().and_then(|number| usize::try_from(number).ok());
    is_type && page_type.is_some_and(|number| ![DATA_PAGE, DICTIONARY_PAGE, DATA_PAGE_V2].contains(&number))
}

/// The fields of a Thrift struct that a header can need, by id.
#[derive(Default)]
struct Struct {
    numbers: [Option<i32>; FIELDS],
    flags: [Option<bool>; FIELDS],
    children: Vec<(usize, Struct)>,
}

impl Struct {
    fn parse(reader: &mut ThriftReader, depth: usize) -> Result<Self, ThriftError> {
        let mut fields = Self::default();
        let mut id = 0;
        loop {
            let field = reader.field_header()?;
            if field.is_stop() {
                return Ok(fields);
            }
            id += usize::from(field.id_delta);
            // Statistics are skipped. Only they hold other types, or gain fields in new versions of the format.
            let in_statistics = depth == MAX_DEPTH;
            if field.id_delta == 0 || (id >= FIELDS && !in_statistics) {
                return Err(ThriftError::Invalid);
            }
            match (field.kind, in_statistics) {
                (TRUE | FALSE, true) => {}
                (I32 | I64, true) => _ = reader.varint()?,
                (BINARY, true) => reader.skip_binary()?,
                (kind @ (TRUE | FALSE), false) => fields.flags[id] = Some(kind == TRUE),
                (I32, false) => fields.numbers[id] = Some(reader.i32()?),
                (STRUCT, false) => fields.children.push((id, Self::parse(reader, depth + 1)?)),
                _ => return Err(ThriftError::Invalid),
            }
        }
    }

    fn count(&self, id: usize) -> Result<usize, ThriftError> {
        self.numbers[id].and_then(|number| usize::try_from(number).ok()).ok_or(ThriftError::Invalid)
    }

    fn is_rle(&self, id: usize) -> Result<bool, ThriftError> {
        match self.count(id)? {
            RLE => Ok(true),
            PLAIN | BIT_PACKED => Ok(false),
            _ => Err(ThriftError::Invalid),
        }
    }

    fn only_child(&self, id: usize) -> Result<&Struct, ThriftError> {
        match self.children.as_slice() {
            [(found, child)] if *found == id => Ok(child),
            _ => Err(ThriftError::Invalid),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A V1 page of 3 PLAIN values, 300 bytes stored as 20, whose statistics hold the string "ab".
    const V1: &[u8] = b"\x15\x00\x15\xd8\x04\x15\x28\x2c\x15\x06\x15\x00\x15\x06\x15\x08\x1c\x58\x02ab\x00\x00\x00";

    #[test]
    fn a_header_is_read_and_every_shorter_start_of_it_asks_for_more() {
        let kind = PageKind::V1 { repetition_is_rle: false, definition_is_rle: true };
        let expected =
            PageHeader { len: V1.len(), stored: 20, size: 300, values: 3, kind, encoding: Encoding::Plain, crc: None };
        assert_eq!(PageHeader::parse(&[V1, b"payload"].concat()), Ok(expected));
        for len in 0..V1.len() {
            assert_eq!(PageHeader::parse(&V1[..len]), Err(ThriftError::Truncated), "{len} bytes");
        }
    }

    #[test]
    fn a_header_of_an_unknown_type_may_hold_fields_of_every_kind() {
        // Type 9, stored in 20 bytes. Field 300 is a struct of a flag, a double, a list of two flags and a map.
        let fields = b"\x15\x12\x15\x28\x15\x28\x0c\xd8\x04\x11\x1712345678\x19\x21\x01\x02\x1b\x01\x85\x01k\x02\0\0";
        let header = PageHeader::parse(&[&fields[..], b"payload"].concat()).unwrap();
        assert_eq!((header.kind, header.len, header.stored), (PageKind::Unknown, fields.len(), 20));
        for len in 0..fields.len() {
            assert_eq!(PageHeader::parse(&fields[..len]), Err(ThriftError::Truncated), "{len} bytes");
        }
        assert_eq!(PageHeader::parse(&[&fields[..6], &[0x1c; 100_000]].concat()), Err(ThriftError::Invalid));
    }

    #[test]
    fn negative_sizes_and_endless_nesting_are_damage() {
        let mut negative = V1.to_vec();
        negative[6] = 0x27;
        assert_eq!(PageHeader::parse(&negative), Err(ThriftError::Invalid));
        assert_eq!(PageHeader::parse(&[0x1c; 100_000]), Err(ThriftError::Invalid));
    }
}
