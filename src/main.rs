fn main() -> std::process::ExitCode {
    scarpd::cli::main()
}
