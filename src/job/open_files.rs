//! The temporary files of one commit, while a sink writes them.

use std::io::Write;

use super::checksum::{SealedFile, SharedWriter};
use super::folder::OutputFolder;
use super::record::FileContents;
use crate::error::Result;
use crate::sink::{Sink, WrittenCounts};
use crate::store::UploadLimit;

/// Each file's name, relative to `data/`, and its writer.
pub struct OpenFiles(Vec<(String, SharedWriter)>);

impl OpenFiles {
    pub fn create(folder: &OutputFolder, names: impl IntoIterator<Item = String>, limit: &UploadLimit) -> Result<Self> {
        let create =
            |name: String| folder.temp.create(&folder.file(&name), limit).map(|file| (name, SharedWriter::new(file)));
        names.into_iter().map(create).collect::<Result<_>>().map(Self)
    }

    pub fn writers(&self) -> impl Iterator<Item = Box<dyn Write + Send>> {
        self.0.iter().map(|(_, file)| Box::new(file.clone()) as _)
    }

    /// Call this once the sink has finished them. `written` is for the splits from `first_split` on.
    pub fn seal(self, sink: &Sink, first_split: usize, written: &WrittenCounts) -> Result<Vec<SealedFile>> {
        let files = self.0.into_iter().map(|(name, file)| file.into_inner()?.seal(name));
        let mut files: Vec<SealedFile> = files.collect::<Result<_>>()?;
        if sink.splits.count() > 1 || sink.global_shuffle().is_some() {
            for ((split, counts), files) in
                (first_split..).zip(&written.files).zip(files.chunks_mut(sink.suffixes().len()))
            {
                let mut contents = FileContents {
                    split: sink.splits.names.get(split).cloned(),
                    rows: counts.rows,
                    tokens: counts.tokens,
                };
                for file in files {
                    file.recorded.contents = Some(Box::new(contents.clone()));
                    (contents.rows, contents.tokens) = (0, 0);
                }
            }
        }
        Ok(files)
    }
}
