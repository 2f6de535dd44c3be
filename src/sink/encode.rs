//! The sink's work on a batch that needs no order: it picks the rows of each split, and gathers their columns.

use super::Sink;
use super::context::WrittenCounts;
use super::documents::Documents;
use super::file_writer::{OutputFormat, Prepared, for_another_output};
use super::gather::SelectedRows;
use super::mix::ROWS_WITHOUT_TOKEN_COUNT;
use super::rows::Rows;
use super::shuffle::{RowPlace, SerializedRows};
use super::split::TRAIN;
use super::stream::BatchFormat;
use super::writer::{Encoded, EncodedRows};
use crate::batch::Batch;
use crate::engine::OutputMemory;
use crate::error::{Error, Result};

impl Sink {
    /// `source_file` is the input's relative name.
    pub fn encode(&self, batch: Batch, source_file: &str, memory: &OutputMemory) -> Result<Encoded> {
        self.encode_for(None, batch, source_file, memory)
    }

    /// For a `stream` if one is given, and else for files.
    pub fn encode_for(
        &self,
        stream: Option<&BatchFormat>,
        mut batch: Batch,
        source_file: &str,
        memory: &OutputMemory,
    ) -> Result<Encoded> {
        let (mut on_device, mut counts) = (batch.take_outputs(), WrittenCounts::default());
        let rows = self.written_rows(&batch, &mut counts)?;
        let splits = self.splits.assign(&batch, &rows, source_file, &mut counts)?;
        if let Some(mix) = self.mix.as_ref().filter(|mix| mix.has_counts) {
            let numbers = batch.layout(mix.column)?;
            let is_uncounted = |&(&row, &split): &(&u32, &usize)| split == TRAIN && !numbers.is_valid(row as usize);
            counts.count(ROWS_WITHOUT_TOKEN_COUNT, rows.iter().zip(&splits).filter(is_uncounted).count());
        }
        let tokens = self.token_counter(&batch)?;

        if self.shuffle.is_some() {
            let place = |(&row, split): (&u32, usize)| {
                let source_row = batch.origin().first_row + u64::from(row);
                RowPlace { source_row, split, tokens: tokens(row as usize) as u32, bytes: 0 }
            };
            let places = rows.iter().zip(splits).map(place).collect();
            let rows = self.serialize(SelectedRows::new(&batch, rows, on_device), places, source_file, memory)?;
            return Ok(Encoded { rows: EncodedRows::ForShuffle(rows), counts });
        }
        let of_split = |split| {
            let rows: Vec<u32> =
                rows.iter().zip(&splits).filter(|(_, of)| **of == split).map(|(&row, _)| row).collect();
            let tokens = rows.iter().map(|&row| tokens(row as usize)).sum();
            let mut selected = SelectedRows::new(&batch, rows, std::mem::take(&mut on_device));
            let rows = selected.gather(&self.columns, source_file)?;
            Ok(match (&self.format, stream) {
                (OutputFormat::Plain(..), Some(format)) => (Prepared::Batch(format.convert(&rows)?), tokens),
                (OutputFormat::Plain(encoder, _), None) => (Prepared::plain(rows, encoder, memory)?, tokens),
                _ => (Prepared::Documents(self.documents(rows, &selected)?), tokens),
            })
        };
        let splits = (0..self.splits.count()).map(of_split).collect::<Result<_>>()?;
        Ok(Encoded { rows: EncodedRows::InOrder(splits), counts })
    }

    /// Returns a function that gives how many tokens the output takes from a row of the batch, if it writes that row.
    pub fn token_counter(&self, batch: &Batch) -> Result<impl Fn(usize) -> u64 + use<>> {
        let columns = self.token_columns.iter().map(|&id| batch.layout(id)).collect::<Result<Vec<_>>>()?;
        let max_tokens = self.max_tokens();
        Ok(move |row| columns.iter().map(|ids| ids.range(row).len().min(max_tokens) as u64).sum())
    }

    /// The rows of the batch that a mix chooses from.
    pub fn training_rows(&self, batch: &Batch, source_file: &str) -> Result<Vec<u32>> {
        let uncounted = &mut WrittenCounts::default();
        let rows = self.written_rows(batch, uncounted)?;
        let splits = self.splits.assign(batch, &rows, source_file, uncounted)?;
        Ok(rows.into_iter().zip(splits).filter(|&(_, split)| split == TRAIN).map(|(row, _)| row).collect())
    }

    /// The kept rows, less those that an output of tokens cannot hold.
    fn written_rows(&self, batch: &Batch, counts: &mut WrittenCounts) -> Result<Vec<u32>> {
        let Some(rule) = self.document_rule else {
            return Ok((0..batch.rows() as u32).filter(|&row| batch.keep()[row as usize]).collect());
        };
        let (rows, ids) = (rule.select(batch, counts)?, batch.layout(rule.ids)?);
        for (id, output) in self.columns[1..].iter().filter_map(|(source, output)| Some((source.column()?, output))) {
            let carried = batch.layout(id)?;
            let mut lengths =
                rows.iter().map(|&row| row as usize).map(|row| (row, carried.range(row).len(), ids.range(row).len()));
            if let Some((row, values, tokens)) = lengths.find(|(_, values, tokens)| values != tokens) {
                let (place, name) = (batch.origin().place(row), output.field.name());
                let cause = format!(
                    "{place}: `{name}` has the length {values} and the tokens {tokens}, so `with` cannot carry it; to drop \
                     such rows, add a `filter` stage with `where = \"length({name}) = length({})\"`",
                    self.columns[0].1.field.name()
                );
                return Err(Error::input(&batch.origin().file, cause));
            }
        }
        Ok(rows)
    }

    fn serialize(
        &self,
        mut selected: SelectedRows,
        places: Vec<RowPlace>,
        source_file: &str,
        memory: &OutputMemory,
    ) -> Result<SerializedRows> {
        let rows = selected.gather(&self.columns, source_file)?;
        match &self.format {
            OutputFormat::Plain(_, format) => {
                format.as_ref().ok_or_else(for_another_output)?.serialize(rows, places, &memory.pool)
            }
            _ => SerializedRows::of_documents(&self.documents(rows, &selected)?, places, &memory.pool),
        }
    }

    fn documents(&self, rows: Rows, selected: &SelectedRows) -> Result<Documents> {
        Documents::new(rows, selected.source_rows().collect(), self.max_tokens())
    }

    fn max_tokens(&self) -> usize {
        self.document_rule.map_or(usize::MAX, |rule| rule.max_tokens())
    }
}
