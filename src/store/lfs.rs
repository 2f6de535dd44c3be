//! Git LFS pointers, which a clone has in place of its large files until they are pulled.

pub fn is_lfs_pointer(start_of_file: &[u8]) -> bool {
    start_of_file.starts_with(b"version https://git-lfs")
}
