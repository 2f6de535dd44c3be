//! Batches to output files.
