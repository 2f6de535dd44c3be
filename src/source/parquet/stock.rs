//! Decodes any column of a chunk with the `parquet` crate.

use std::sync::Arc;

use arrow_array::RecordBatch;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;

use super::chunk::Piece;
use super::footer;
use super::projection::Projection;
use crate::error::{Result, catch_panic};

/// The top-level columns that have any of `leaves`, in the projection's lenient types.
pub(super) fn read(projection: &Projection, pieces: &[Piece], leaves: &[usize]) -> Result<RecordBatch> {
    let cause = match decode(projection, pieces, leaves) {
        Ok(rows) => return Ok(rows),
        Err(cause) => cause,
    };
    // The decoder does not say where it failed, so each column chunk is tried alone.
    for (piece, &leaf) in pieces.iter().flat_map(|piece| leaves.iter().map(move |leaf| (piece, leaf))) {
        if let Err(cause) = decode(projection, std::slice::from_ref(piece), &[leaf]) {
            return Err(projection.damaged(piece.row_group, leaf, cause));
        }
    }
    Err(projection.input.error(format!("row group {} is damaged: {}", pieces[0].row_group, footer::cause(cause))))
}

fn decode(projection: &Projection, pieces: &[Piece], leaves: &[usize]) -> Result<RecordBatch, String> {
    let groups = Groups { projection, pieces };
    let schema = &projection.lenient_schema;
    let decode = || -> Result<Vec<RecordBatch>, ParquetError> {
        let mask = ProjectionMask::leaves(schema, leaves.iter().copied());
        let levels = parquet_to_arrow_field_levels(schema, mask, Some(&projection.lenient_fields))?;
        let reader = ParquetRecordBatchReader::try_new_with_row_groups(&levels, &groups, groups.num_rows(), None)?;
        Ok(reader.take(2).collect::<Result<_, _>>()?)
    };
    match &catch_panic(decode)?.map_err(|error| error.to_string())?[..] {
        [rows] if rows.num_rows() == groups.num_rows() => Ok(rows.clone()),
        _ => Err(format!("its pages do not hold the {} rows that the footer claims", groups.num_rows())),
    }
}

struct Groups<'a> {
    projection: &'a Projection,
    pieces: &'a [Piece],
}

impl RowGroups for Groups<'_> {
    fn num_rows(&self) -> usize {
        self.pieces.iter().map(|piece| piece.rows).sum()
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>, ParquetError> {
        let reader = |piece: &Piece| -> Result<Box<dyn PageReader>, ParquetError> {
            let column = self.projection.column(piece.row_group, leaf);
            let bytes = self.projection.input.object.read(footer::byte_range(column));
            let bytes = bytes.map_err(|error| ParquetError::External(Box::new(error)))?;
            let column =
                column.clone().into_builder().set_dictionary_page_offset(None).set_data_page_offset(0).build()?;
            Ok(Box::new(SerializedPageReader::new(Arc::new(bytes), &column, piece.rows, None)?))
        };
        Ok(Box::new(Readers(self.pieces.iter().map(reader).collect::<Result<Vec<_>, _>>()?.into_iter())))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(self.pieces.iter().map(|piece| self.metadata().row_group(piece.row_group)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.projection.footer.metadata
    }
}

/// One reader for each piece.
struct Readers(std::vec::IntoIter<Box<dyn PageReader>>);

impl Iterator for Readers {
    type Item = Result<Box<dyn PageReader>, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(Ok)
    }
}

impl PageIterator for Readers {}
