//! A look at an input or an output.
