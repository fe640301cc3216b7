//! The `proconsul` command.

/// The image is linked against musl, whose own allocator would take a quarter of the controller's CPU.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    proconsul::main()
}
