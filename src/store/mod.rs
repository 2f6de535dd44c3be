//! Local folders, S3 buckets and the Hugging Face Hub behind one set of blocking calls.
//!
//! A [`Location`] names a file or folder, and [`access`] adds the calls that look it up, list it or remove it. An
//! [`Entry`] describes a file as it was listed. It opens as an [`Object`], which any thread may read at any offset.
//! [`find`] turns a path or glob into entries. A file is written as a [`TempFile`] in a [`TempFolder`] and then
//! published, so it appears whole or not at all. [`local`], [`s3`] and [`hub`] are the back ends, and the last is
//! only read. A [`ModelPath`] names a file that a stage loads whole.

mod access;
mod atomic_write;
mod entry;
mod failure;
mod find;
mod hub;
mod if_present;
mod lfs;
mod local;
mod location;
mod model_path;
mod object;
mod remote;
mod s3;
mod s3_key;
pub mod slash_path;
mod temp;
mod temp_name;
#[cfg(test)]
mod tests;

pub use atomic_write::write_atomically;
pub use entry::{Entry, Identity};
pub use find::{FindOptions, FoundFiles, find, is_pattern};
pub use hub::is_outage;
pub use if_present::IfPresent;
pub use lfs::is_lfs_pointer;
pub use location::Location;
pub use model_path::{ModelFile, ModelPath};
pub use object::Object;
pub use s3::UploadLimit;
pub use temp::{TempFile, TempFolder, remove_temp_files_before_exit};
