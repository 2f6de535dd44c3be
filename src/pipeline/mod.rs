//! A pipeline file to a checked plan.
