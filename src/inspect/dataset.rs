//! Finds the data files under a path, and reads them as Arrow record batches.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::SchemaRef;

use super::file::{BATCH_BYTES, DatasetFile, FileBatch};
use super::megatron;
use crate::cancel::Cancel;
use crate::discovery::{self, Unfinished};
use crate::error::{Error, Result};
use crate::gpu::HostPool;
use crate::job::{self, Manifest};
use crate::plan::{Pins, Plan};
use crate::source::{self, LoadOptions};
use crate::store::{self, FindOptions, Location};

pub struct Dataset {
    root: Location,
    pub files: Vec<DatasetFile>,
    /// The errors of the files that cannot be opened. Those are not in `files`.
    pub unreadable: Vec<Error>,
    /// Files that their folder's table of contents does not list.
    unlisted: Vec<String>,
    /// The splits of an output that the path does not name.
    held_out: BTreeSet<String>,
    /// The schema that holds all the files that can be read.
    pub schema: SchemaRef,
}

impl Dataset {
    pub fn find(path: &str) -> Result<Self> {
        let wanted = |name: &str| source::output_stem(name).is_some() || name.ends_with(megatron::INDEX_SUFFIX);
        let options = FindOptions { wanted: &wanted, except: &[], pins: &Pins::new(), cancel: &Cancel::default() };
        let base = Path::new("");
        let mut found = discovery::select(store::find(base, path, &options)?, base, path, &options, Unfinished::Read)?;
        found.ignore_metadata();
        let (mut files, mut unreadable) = (Vec::new(), Vec::new());
        for (name, entry) in found.files {
            let file = entry.and_then(|entry| {
                megatron::pair(&found.root, &name).unwrap_or(Ok(DatasetFile { name, entry, megatron_index: None }))
            });
            match file {
                Ok(file) => files.push(file),
                Err(error) => unreadable.push(error),
            }
        }
        let entries: Vec<_> =
            files.iter().filter(|file| file.megatron_index.is_none()).map(|file| &file.entry).collect();
        let pool = job::InputPool::new(&Default::default(), &Cancel::default());
        let schema_of = |first: &DatasetFile| match first.megatron_index {
            Some(_) => Ok(megatron::schema()),
            None => job::schema_of_all(&first.entry, &entries, &pool),
        };
        let schema = files.iter().find_map(|file| schema_of(file).ok());
        match (schema, files.first()) {
            (Some(schema), _) => Ok(Self {
                root: found.root,
                files,
                unreadable,
                unlisted: found.unlisted,
                held_out: found.held_out,
                schema,
            }),
            (None, Some(first)) => Err(schema_of(first).err().unwrap_or_else(|| nothing_found(path))),
            (None, None) if found.is_output && unreadable.is_empty() => Err(Error::usage(format!(
                "{path} is the output of a rocpipe pipeline, and has no data files yet. Run its pipeline to the end"
            ))),
            (None, None) => Err(unreadable.into_iter().next().unwrap_or_else(|| nothing_found(path))),
        }
    }

    /// Says which files are left out, if any are.
    pub fn notes(&self) -> Vec<String> {
        let count = self.unlisted.len();
        let unlisted = self.unlisted.first().map(|first| {
            format!(
                "Files left out, because their folder's table of contents does not list them: {count}, such as {first}."
            )
        });
        let held_out = self.held_out.first().map(|first| {
            format!("Of the splits, only `train` is described. For another, name its folder, such as data/{first}.")
        });
        unlisted.into_iter().chain(held_out).collect()
    }

    /// The manifest of the output folder that these files are in, if any.
    pub fn manifest(&self) -> Result<Option<Manifest>> {
        let mut folders = vec![self.root.clone()];
        let mut below = self.root.clone();
        while !matches!(below.file_name(), "" | "." | "..") && below.parent().to_string() != below.to_string() {
            folders.extend((below.file_name() == "data").then(|| below.parent()));
            below = below.parent();
        }
        folders.iter().find_map(|folder| Manifest::read(folder).transpose()).transpose()
    }

    /// Calls `each` with the file's rows in order, until it returns false.
    pub fn read(&self, file: &DatasetFile, mut each: impl FnMut(FileBatch) -> bool) -> Result<()> {
        if let Some(index) = &file.megatron_index {
            return megatron::read(&file.entry, index, each);
        }
        let (plan, pool) = (Arc::new(Plan::reading_fields(self.schema.fields())), HostPool::new(BATCH_BYTES));
        for extent in source::split(&file.entry)? {
            let mut reader = source::open(&file.entry, &extent, &plan)?;
            while let Some(raw) = reader.next(BATCH_BYTES)? {
                let batch = raw.load(&LoadOptions { pool: &pool, on_device: &[] })?;
                let arrays = plan.outputs.iter().map(|&id| batch.arrow(id)).collect::<Result<_>>()?;
                let options = RecordBatchOptions::new().with_row_count(Some(batch.rows()));
                let rows = RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)
                    .map_err(|error| Error::input(&file.entry.location, error))?;
                let (first_row, bad_rows) = (batch.origin().first_row, batch.bad_rows().len());
                if !each(FileBatch { rows, first_row, stored_bytes: raw.stored_bytes(), bad_rows }) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

fn nothing_found(path: &str) -> Error {
    Error::usage(format!("no data files at {path}; give a file, a folder, a glob, or an s3:// or hf:// URL"))
}
