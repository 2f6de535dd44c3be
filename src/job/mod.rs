//! Which parts to do, and their commits.
