//! Hard limits on what an input may hold.
