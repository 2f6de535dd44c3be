//! JSON arrays of objects, and the xz and bzip2 codecs.
