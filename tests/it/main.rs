//! Tests of the real binary. They are all one test program, because each further program would link Arrow again.

mod chat;
mod cli;
mod filters;
mod gpu;
mod inputs;
mod job;
mod memory;
mod outputs;
mod pages;
mod pipeline;
mod preview;
mod released;
mod stages;
mod support;
mod tokenize;
mod tokenize_gpu;
mod training;
mod whole_job;
