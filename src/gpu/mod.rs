//! All GPU FFI.
