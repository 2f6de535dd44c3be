//! S3 as blocking calls.
//!
//! [`requests`] lists and reads objects and writes small ones, and a [`MultipartUpload`] writes a large one. Both use
//! the connection and the retries in [`client`]. [`listing`] fetches the pages of a listing.

mod client;
mod listing;
mod requests;
mod upload;

pub use client::can_request;
pub use requests::{delete, get, head, list, put, read_into, stream};
pub use upload::{FIRST_UPLOAD_PART_BYTES, MultipartUpload, UploadLimit, abort_upload_named_in};
