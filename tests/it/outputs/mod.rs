//! What the sink writes, and the commands that look at it.

mod columns;
mod consumers;
mod corpus;
mod duplicates;
mod init;
mod inspect;
mod megatron;
mod mistakes;
mod pack;
mod shuffle;
mod trainers;
