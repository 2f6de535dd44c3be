//! Tests of stages.
