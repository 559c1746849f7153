//! The `nthdim` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    nthdim_cli::run(std::env::args_os()).into()
}
