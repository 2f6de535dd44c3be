//! `rocpipe preview`. A real run of the same pipeline is the oracle.

mod dedup;
mod estimates;
mod fixture;
mod judged;
mod ops;
mod report;
mod sampling;
