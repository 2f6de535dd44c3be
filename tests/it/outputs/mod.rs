//! What the sink writes, and the commands that look at it.

mod columns;
mod corpus;
mod megatron;
mod mistakes;
mod pack;
mod shuffle;
