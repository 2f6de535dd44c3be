//! Where bytes live: local folders and S3 buckets behind one set of calls.
//!
//! A [`Location`] names a file or folder. An [`Entry`] is a file as it was listed, and opens as an [`Object`], which
//! any thread may read at any position. [`find`] turns what a user typed into entries. Files are written as
//! [`Draft`]s of a [`Staging`] folder, and appear whole or not at all.

mod find;
mod local;
mod location;
mod object;
mod owner;
mod s3;
mod staging;

pub use find::{Found, Search, find};
pub use location::Location;
pub use object::{Entry, Identity, Object};
pub use staging::{Draft, IfPresent, Staging};
