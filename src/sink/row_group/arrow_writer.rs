//! Column chunks from the `parquet` crate's own writer, for every column that has no faster way.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{FieldRef, Schema};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::chunk::{ColumnChunk, PAGE_BYTES};
use super::codec::Codec;

/// Returns a chunk for each leaf of `field`. It writes a file of one row group in memory, and takes slices of that.
pub fn encode(field: &FieldRef, arrays: &[ArrayRef], codec: Codec) -> Result<Vec<ColumnChunk>> {
    let rows: usize = arrays.iter().map(|array| array.len()).sum();
    let bytes = arrays.iter().map(|array| array.to_data().get_slice_memory_size()).sum::<Result<usize, _>>();
    // A dictionary and the statistics each hold whole copies of values, and neither helps a reader with rows this large.
    let has_huge_rows = bytes.is_ok_and(|bytes| bytes > rows * PAGE_BYTES);
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(!has_huge_rows)
        .set_compression(codec.parquet())
        .set_statistics_enabled(if has_huge_rows { EnabledStatistics::None } else { EnabledStatistics::Chunk })
        .set_offset_index_disabled(true)
        .set_max_row_group_row_count(None)
        .build();
    let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    // A shuffle gives a dictionary array back as plain values, which Parquet stores alike.
    let field = field.as_ref().clone().with_data_type(arrays[0].data_type().clone());
    let schema = Arc::new(Schema::new(vec![field]));
    let mut file = Vec::new();
    let mut writer = ArrowWriter::try_new_with_options(&mut file, schema.clone(), options)?;
    for array in arrays {
        writer.write(&RecordBatch::try_new(schema.clone(), vec![array.clone()])?)?;
    }
    let metadata = writer.close()?;
    let file = Bytes::from(file);
    let chunks = metadata.row_groups().iter().flat_map(|group| group.columns()).map(|chunk| {
        let (start, len) = chunk.byte_range();
        ColumnChunk { metadata: chunk.clone(), buffers: vec![file.slice(start as usize..(start + len) as usize)] }
    });
    Ok(chunks.collect())
}
