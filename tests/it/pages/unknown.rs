//! Pages of a type that we do not know, which the format lets a reader skip.

use std::fs;

use arrow_array::types::Int32Type;
use bytes::Bytes;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader, ParquetMetaDataWriter};

use super::*;

/// An index page, and a page of type 9 whose header has a struct as field 12. Each holds three bytes.
const EXTRA_PAGES: &[u8] = b"\x15\x02\x15\x06\x15\x06\x3c\0\0abc\x15\x12\x15\x7e\x15\x06\x9c\x18\x01x\0\0abc";

/// A file, its footer, and the offsets of the data pages in each row group of its one column.
fn pages_of(scratch: &Scratch, name: &str) -> (Vec<u8>, ParquetMetaData, Vec<Vec<usize>>) {
    let file = fs::read(scratch.path(format!("in/{name}.parquet"))).unwrap();
    let read = |policy| {
        ParquetMetaDataReader::new()
            .with_page_index_policy(policy)
            .parse_and_finish(&Bytes::from(file.clone()))
            .unwrap()
    };
    let (indexed, footer) = (read(PageIndexPolicy::Optional), read(PageIndexPolicy::Skip));
    let offsets = |group| {
        let pages = indexed.page_index().unwrap().page_locations(group, 0).unwrap();
        pages.iter().map(|page| page.offset as usize).collect()
    };
    let offsets = (0..footer.num_row_groups()).map(offsets).collect();
    (file, footer, offsets)
}

/// Puts [`EXTRA_PAGES`] before every page of a file, and at the end of each column chunk.
fn add_unknown_pages(scratch: &Scratch, name: &str) {
    let (old, footer, offsets) = pages_of(scratch, name);
    let (mut new, mut footer) = (b"PAR1".to_vec(), footer.into_builder());
    let mut groups = footer.take_row_groups();
    for (group, offsets) in groups.iter_mut().zip(offsets) {
        let column = &mut group.columns_mut()[0];
        let ((start, len), new_start) = (column.byte_range(), new.len() as i64);
        let mut bounds = [&[start as usize], &offsets[..], &[(start + len) as usize]].concat();
        bounds.dedup();
        new.extend(bounds.windows(2).flat_map(|page| [EXTRA_PAGES, &old[page[0]..page[1]]].concat()));
        new.extend(EXTRA_PAGES);
        let moved = column.clone().into_builder().set_dictionary_page_offset(None).set_data_page_offset(new_start);
        let unindexed = moved.set_offset_index_offset(None).set_column_index_offset(None);
        // Without this total, the reader must find the dictionary to estimate the size of the text.
        let without_total = unindexed.set_unencoded_byte_array_data_bytes(None);
        *column = without_total.set_total_compressed_size(new.len() as i64 - new_start).build().unwrap();
    }
    ParquetMetaDataWriter::new(&mut new, &footer.set_row_groups(groups).build()).finish().unwrap();
    scratch.write(&format!("in/{name}.parquet"), new);
}

#[test]
fn every_decoder_skips_them_in_whole_and_in_split_row_groups() {
    let scratch = scratch();
    let texts = texts(&mut Rng::with_seed(1), 60, 40);
    let names: Vec<String> = (0..device_layouts().len()).map(|index| index.to_string()).collect();
    for (name, layout) in names.iter().zip(device_layouts()) {
        write(&scratch, name, &texts, layout);
        add_unknown_pages(&scratch, name);
    }
    for decoder in ["device", "host", "stock"] {
        for batch_bytes in [2500, 1 << 20] {
            let run = if decoder == "device" { on_emulated_gpu(&scratch, TOKENIZE, 64) } else { scratch.run(TOKENIZE) };
            let run = run.afresh().env("ROCPIPE_PAGES", decoder).batch_bytes(batch_bytes).succeeds();
            names.iter().for_each(|name| assert_eq!(read(&scratch, name), texts, "{decoder}, layout {name}"));
            if (decoder, batch_bytes) == ("device", 1 << 20) {
                assert_eq!(counter(&run, ON_DEVICE), bytes_of(&texts) * names.len() as u64);
            }
        }
    }
}

#[test]
fn lists_are_read_around_them_and_a_data_page_whose_type_is_damaged_is_an_error() {
    const COPY: &str = "[input]\npath = 'in'\n[output]\npath = 'out'\n";
    let scratch = scratch();
    let rows: Vec<_> = (0..60).map(|row| Some(vec![row; 9])).collect();
    let write = || write_column(&scratch, "a", data::lists::<Int32Type>(&rows), device_layouts().remove(2));
    for batch_bytes in [500, 1 << 20] {
        write();
        add_unknown_pages(&scratch, "a");
        scratch.run(COPY).afresh().batch_bytes(batch_bytes).succeeds();
        assert_eq!(data::list_rows::<Int32Type>(&scratch.read_parquet("out/data/a.parquet"), "text"), rows);

        write();
        let (mut file, _, offsets) = pages_of(&scratch, "a");
        file[offsets[0][1] + 1] = 0x12;
        scratch.write("in/a.parquet", file);
        scratch.run(COPY).afresh().batch_bytes(batch_bytes).fails(1).says(&["unknown type", "180 of its 360 values"]);
    }
}
