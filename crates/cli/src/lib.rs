//! The `nthdim` command.

#![forbid(unsafe_code)]

mod arguments;
mod commands;
mod companions;
mod coordinate;
mod groups;
mod histogram;
mod info;
mod input;
mod output;

use std::ffi::OsString;
use std::io::{self, Write};

use clap::error::ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand as NoCommand;
use nthdim::Result;

use crate::arguments::Arguments;

/// Runs the command, whose own name comes first in `arguments`, and returns its exit status.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let (message, status) = match Arguments::read(arguments) {
        Ok(arguments) => match commands::execute(arguments).and_then(|text| print(&text)) {
            Ok(()) => return 0,
            Err(error) => (error.to_string(), 1),
        },
        Err(help) if help.kind() == NoCommand || !help.use_stderr() => {
            let _ = help.print();
            return help.exit_code() as u8;
        }
        Err(error) => {
            let text = error.to_string();
            let cause = text.split("\n\n").next().unwrap_or_default();
            (format!("{} (see --help)", cause.trim_start_matches("error: ")), 2)
        }
    };
    let lines: Vec<_> = message.lines().map(str::trim).collect();
    let _ = writeln!(io::stderr(), "nthdim: {}", lines.join(" "));
    status
}

fn print(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    match text.lines().try_for_each(|line| writeln!(out, "{}", line.trim_end())) {
        // Whoever reads our output has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}
