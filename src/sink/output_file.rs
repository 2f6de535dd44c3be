//! A buffered output file.

use std::io::{self, BufWriter, Write};

use super::file_writer::Files;
use crate::error::{Error, Result};

/// Small writes, such as page headers, are buffered. Larger ones go straight to the file without a copy.
pub struct OutputFile(BufWriter<Box<dyn Write + Send>>);

impl OutputFile {
    const BUFFER_BYTES: usize = 128 << 10;

    pub fn new(file: Box<dyn Write + Send>) -> Self {
        Self(BufWriter::with_capacity(Self::BUFFER_BYTES, file))
    }

    pub fn next(files: Files) -> Result<Self> {
        files.next().map(Self::new).ok_or_else(|| Error::internal("a part lacks one of its files"))
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.write_all(bytes).map_err(write_error)
    }

    pub fn finish(mut self) -> Result<()> {
        self.0.flush().map_err(write_error)
    }
}

/// Unwraps the store's own error, which already names the file.
fn write_error(error: io::Error) -> Error {
    error.downcast::<Error>().unwrap_or_else(|error| Error::output("cannot write the output").caused_by(error))
}
