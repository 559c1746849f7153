//! Writes the networks of the commonest filters as straight code, so that their slots are registers.

use std::fmt::{Error, Write};
use std::path::Path;

#[path = "src/filter/compile.rs"]
mod compile;
#[allow(dead_code)]
#[path = "src/filter/program.rs"]
mod program;

use program::{Network, STRAIGHT_ROWS, STRAIGHT_SIDES, Stage};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=src/filter/compile.rs");
    println!("cargo::rerun-if-changed=src/filter/program.rs");
    let mut code = String::new();
    for side in STRAIGHT_SIDES {
        let window: Vec<usize> = (0..side * side).collect();
        let network =
            compile::compile_network(&window, &[side, 1], &[STRAIGHT_ROWS, 1], window.len() / 2);
        write_function(&mut code, side, &network)?;
    }
    Ok(std::fs::write(Path::new(&std::env::var("OUT_DIR")?).join("medians.rs"), code)?)
}

/// `median_SIDE`, which loads by row and column, and stores the result of each row of the tile.
fn write_function(code: &mut String, side: usize, network: &Network) -> Result<(), Error> {
    writeln!(code, "#[inline(always)] #[allow(unused_variables)]")?;
    writeln!(code, "fn median_{side}<S: Simd, K: Word>(")?;
    writeln!(code, "load: impl Fn(usize, usize) -> V<S, K>, store: impl Fn(usize, V<S, K>)) {{")?;
    let mut done = Stage::default();
    for &stage in &network.stages {
        for load in &network.loads[done.loads..stage.loads] {
            let cell = load.offset as usize;
            writeln!(code, "let s{} = load({}, {});", load.slot, cell / side, cell % side)?;
        }
        for comparator in &network.comparators[done.comparators..stage.comparators] {
            let [a, b] = comparator.inputs;
            writeln!(code, "let (low, high) = (s{a}.min(s{b}), s{a}.max(s{b}));")?;
            writeln!(code, "let s{} = low; let s{} = high;", comparator.low, comparator.high)?;
        }
        for store in &network.stores[done.stores..stage.stores] {
            writeln!(code, "store({}, s{});", store.offset as usize / side, store.slot)?;
        }
        done = stage;
    }
    writeln!(code, "}}")
}
