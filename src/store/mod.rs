//! Where bytes live.
//!
//! A [`Location`] names a file or folder. An [`Entry`] is a file as it was listed, and opens as an [`Object`], which
//! any thread may read at any position. [`find`] turns what a user typed into entries.

mod find;
mod location;
mod object;

pub use find::{Found, Search, find};
pub use location::Location;
pub use object::{Entry, Identity, Object};
