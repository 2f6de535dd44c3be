/// glibc's allocator keeps freed blocks of up to 32 MiB for the thread that used them, which took runs with rows of
/// 20 MB to 1.5 times `--memory`. This one shares freed memory among threads, and returns it when it is asked to.
#[cfg(not(feature = "python"))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    rocpipe::main()
}
