fn main() -> std::process::ExitCode {
    rocpipe::main()
}
