//! What can be typed.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use nthdim::Result;
use nthdim::store::{self, Access, Compression, Member, Mode, Settings};

/// Exact order statistics of Zarr arrays and .npy files.
///
/// Axes go by number or by name, and missing values are skipped.
#[derive(Parser)]
#[command(name = "nthdim", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// The most threads to use [default: one for each core]
    #[arg(long, global = true, value_name = "N")]
    pub threads: Option<usize>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Describe an array, or list a group
    Info {
        #[command(flatten)]
        input: Input,
    },
    /// Copy an array or a group to Zarr v3, a .zip or a .npy file
    Convert {
        #[command(flatten)]
        input: Input,
        /// Where to write it
        output: PathBuf,
        #[command(flatten)]
        layout: Layout,
    },
}

#[derive(Args)]
pub struct Input {
    /// A Zarr folder or zip file, a path inside one, or a .npy file
    #[arg(value_name = "INPUT")]
    pub path: PathBuf,
    /// Take the stored numbers, without unpacking them or masking missing ones
    #[arg(long)]
    raw: bool,
}

impl Input {
    pub fn open(&self) -> Result<Member> {
        store::open(&self.path, if self.raw { Access::READ.raw() } else { Access::READ })
    }
}

#[derive(Args)]
#[command(next_help_heading = "Writing")]
pub struct Layout {
    /// Replace the array that is there
    #[arg(long)]
    overwrite: bool,
    /// The shape of a chunk, such as 16,360,720
    #[arg(long, num_args = 1.., value_delimiter = ',', value_name = "SHAPE")]
    chunks: Option<Vec<usize>>,
    /// The shape of a compressed block inside a chunk
    #[arg(long, num_args = 1.., value_delimiter = ',', value_name = "SHAPE")]
    blocks: Option<Vec<usize>>,
    /// lz4, zstd or none [default: lz4]
    #[arg(long, value_name = "NAME")]
    compression: Option<Compression>,
    /// The type to keep the values in, such as float32
    #[arg(long, value_name = "DTYPE", value_parser = store::parse_dtype)]
    storage_dtype: Option<nthdim::DType>,
    /// Write one zip file, whatever its name
    #[arg(long)]
    single_file: bool,
}

impl Layout {
    pub fn settings(&self) -> Settings {
        Settings {
            mode: if self.overwrite { Mode::Replace } else { Mode::New },
            chunks: self.chunks.clone(),
            blocks: self.blocks.clone(),
            compression: self.compression,
            storage_dtype: self.storage_dtype,
            single_file: self.single_file.then_some(true),
            ..Settings::default()
        }
    }
}
