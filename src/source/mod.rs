//! Input files to batches.
