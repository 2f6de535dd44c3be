//! Folders that have a table of contents.
