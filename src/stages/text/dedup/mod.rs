pub mod self_test;
pub mod sign;
