//! What each command computes.

use nthdim::store::{self, Member};
use nthdim::{Array, Options, Result};

use crate::arguments::{Arguments, Command};
use crate::info;

/// Does the work, and returns what is to be printed.
pub fn execute(arguments: Arguments) -> Result<String> {
    Options::default().threads(arguments.threads)?.scope(|| run(arguments.command))
}

fn run(command: Command) -> Result<String> {
    match command {
        Command::Info { input } => info::describe(&input.open()?),
        Command::Convert { input, output, layout } => {
            match input.open()? {
                Member::Group(group) => {
                    drop(store::save_group(&output, &group, &layout.settings())?)
                }
                array => drop(Array::try_from(array)?.save(&output, &layout.settings())?),
            }
            Ok(String::new())
        }
    }
}
