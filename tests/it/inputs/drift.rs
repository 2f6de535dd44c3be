//! Types that change between files, and within one.
