//! Tests of tokenize_gpu.
