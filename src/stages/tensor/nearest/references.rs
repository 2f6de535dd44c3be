//! Loads the references from one file, or from all the files of a folder or glob.

use std::path::Path;

use bytes::Bytes;
use parquet::file::metadata::ParquetMetaDataReader;

use super::search::{NearestMetric, References};
use crate::cancel::Cancel;
use crate::discovery::{self, Unfinished};
use crate::error::Result;
use crate::panics::catch_panic;
use crate::plan::{Pins, Table, content_hash, expand_home};
use crate::source;
use crate::store::{self, Entry, FindOptions, Location};
use crate::tensor::weights::{self, TensorFile};

const KEY: &str = "references";

pub fn load(table: &Table, column: Option<&str>, metric: NearestMetric) -> Option<References> {
    let written = table.item(KEY).filter(|item| item.is_text()).and_then(|item| item.unrecorded::<String>());
    let Some(written) = written.filter(|written| needs_listing(table, written)) else {
        return weights::load(table, KEY, |file| {
            let matrix = file.choose(column)?;
            let [_, width] = matrix.axes("[references, width]")?;
            References::new(matrix.values.into_f32(), width, metric)
        });
    };
    let (base, path) = expand_home(table.document().folder(), &written);
    let references = list(&base, path).map_err(|error| error.to_string()).and_then(|files| {
        let matrix = Matrix::concatenate(&files, column)?;
        table.record_content(KEY, matrix.hashes.as_bytes());
        References::new(matrix.values.into(), matrix.width, metric)
    });
    weights::report(table, KEY, Path::new(&written), references)
}

fn needs_listing(table: &Table, written: &str) -> bool {
    if Location::is_url(written) {
        return matches!(Location::parse(written), Ok(Location::S3(_)));
    }
    let path = table.document().resolve(written);
    path.is_dir() || (store::is_pattern(written) && !path.exists())
}

/// The files in the order of their rows. Data in a format that is not read is listed too, so that it is an error.
fn list(base: &Path, path: &str) -> Result<Vec<Entry>> {
    let wanted = |name: &str| {
        (source::output_stem(name).is_some() && !source::may_be_metadata(name))
            || [".npy", ".safetensors"].iter().any(|suffix| name.ends_with(suffix))
    };
    let options = FindOptions { wanted: &wanted, except: &[], pins: &Pins::new(), cancel: &Cancel::default() };
    let found = store::find(base, path, &options)?;
    let selection = discovery::select(found, base, path, &options, Unfinished::Refuse)?;
    selection.files.into_iter().map(|(_, file)| file).collect()
}

#[derive(Default)]
struct Matrix {
    width: usize,
    values: Vec<f32>,
    /// The content hash of each file that has rows, in order.
    hashes: String,
}

impl Matrix {
    fn concatenate(files: &[Entry], column: Option<&str>) -> Result<Self, String> {
        let mut matrix = Self::default();
        for file in files {
            let bytes = file.open().and_then(|object| object.read(0..file.size)).map_err(|error| error.to_string())?;
            matrix.append(bytes, column).map_err(|cause| format!("{}: {cause}", file.location))?;
        }
        if matrix.values.is_empty() {
            return Err("it has no Parquet, .npy or safetensors file with a vector in it".to_owned());
        }
        Ok(matrix)
    }

    fn append(&mut self, bytes: Bytes, column: Option<&str>) -> Result<(), String> {
        // A pipeline that filters writes a file even for an input of which it keeps no row.
        if is_parquet_without_rows(&bytes) {
            return Ok(());
        }
        self.hashes += &content_hash(&bytes);
        let part = TensorFile::parse(bytes.into(), None)?.choose(column)?;
        let [_, width] = part.axes("[references, width]")?;
        if !self.values.is_empty() && width != self.width {
            return Err(format!("its vectors have {width} values, and those of the files before it {}", self.width));
        }
        self.width = width;
        self.values.extend_from_slice(&part.values.into_f32());
        Ok(())
    }
}

fn is_parquet_without_rows(bytes: &Bytes) -> bool {
    let footer = catch_panic(|| ParquetMetaDataReader::new().parse_and_finish(bytes));
    matches!(footer, Ok(Ok(footer)) if footer.row_groups().iter().all(|group| group.num_rows() == 0))
}
