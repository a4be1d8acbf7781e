fn main() -> std::process::ExitCode {
    pushback::cli::main()
}
