//! The Hugging Face Hub as blocking calls, with the settings and the cache of `huggingface_hub`.
//!
//! A [`HubPath`] names a file or folder of a repository. [`tree`] finds a revision's commit and lists folders,
//! [`resolve`] describes one file, and a [`RangeReader`] reads it. Inputs are read in place. A model's files are
//! downloaded whole, through the [`cache`]. All of them use [`client`] for requests and [`retry`] for repeating them.
//!
//! The `hf-hub` crate (1.0) is not used, because each of its ranged reads asks the Hub's resolver again, so that a
//! corpus would spend the rate limit quickly. It also does not wait for the time that a 429 names.

mod cache;
mod client;
mod download;
mod env;
mod path;
mod read;
mod recent;
mod resolve;
mod retry;
mod tree;

pub use download::{download, download_if_present};
pub use path::{HubPath, is_repo_name};
pub use read::RangeReader;
pub use resolve::{get, head};
pub use retry::is_outage;
pub use tree::{list, pin};
