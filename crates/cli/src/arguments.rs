//! What can be typed.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use nthdim::store::{self, Access, Compression, Member, Mode, Settings};
use nthdim::{Options, QuantileMethod, Result};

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
    /// The most memory to use, such as 512MB [default: half of what there is]
    #[arg(long, global = true, value_name = "SIZE", value_parser = Options::parse_memory)]
    pub memory: Option<usize>,
    /// The folder for what does not fit in memory [default: the temporary folder, if it is on a disk]
    #[arg(long, global = true, value_name = "PATH")]
    pub spill_dir: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Describe an array, or list a group
    Info {
        #[command(flatten)]
        input: InputArgs,
    },
    /// Copy an array or a group to Zarr v3, a .zip or a .npy file
    Convert {
        #[command(flatten)]
        input: InputArgs,
        /// Where to write it. In a folder named *.zarr, an array joins a group with its coordinates
        #[arg(required_unless_present = "output")]
        target: Option<PathBuf>,
        /// The same as TARGET
        #[arg(short, long, value_name = "PATH", conflicts_with = "target")]
        output: Option<PathBuf>,
        #[command(flatten)]
        layout: LayoutArgs,
    },
    /// Count, minimum, maximum, mean, standard deviation, median and a histogram
    Stats {
        #[command(flatten)]
        input: InputArgs,
        /// The statistics to compute [default: all]
        #[arg(short, long, num_args = 1.., value_delimiter = ',', value_name = "NAME")]
        stat: Vec<Summary>,
        #[command(flatten)]
        axes: AxisArgs,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Exact quantiles
    Quantile {
        #[command(flatten)]
        input: InputArgs,
        /// Fractions from 0 to 1. Several make a first axis named "quantile"
        #[arg(short, long = "quantiles", required = true, num_args = 1.., value_delimiter = ',', allow_negative_numbers = true)]
        q: Vec<f64>,
        /// One of NumPy's methods
        #[arg(long, default_value = "linear")]
        method: QuantileMethod,
        #[command(flatten)]
        axes: AxisArgs,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Sort along an axis, with missing values last
    Sort {
        #[command(flatten)]
        input: InputArgs,
        /// The axis to sort along
        #[arg(long, default_value = "-1", allow_negative_numbers = true)]
        axis: String,
        /// Put the largest first
        #[arg(long)]
        descending: bool,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// The largest values, and where they are
    Top {
        #[command(flatten)]
        input: InputArgs,
        /// How many [default: 10, or all if there are fewer]
        #[arg(short)]
        k: Option<usize>,
        /// The axis to select along [default: the whole array]
        #[arg(long, allow_negative_numbers = true)]
        axis: Option<String>,
        /// Take the smallest instead
        #[arg(long)]
        smallest: bool,
        /// Give their positions instead of their values
        #[arg(long)]
        indices: bool,
        #[command(flatten)]
        output: OutputArgs,
    },
}

#[derive(Args)]
pub struct InputArgs {
    /// A Zarr folder or zip file, a path inside one, a .npy file, or a URL
    #[arg(value_name = "INPUT")]
    pub path: PathBuf,
    /// Take the stored numbers, without unpacking them or masking missing ones
    #[arg(long)]
    raw: bool,
    /// Take only these labels of an axis, such as time=1961:1990 or level=850. It may be repeated
    #[arg(long, value_name = "AXIS=LABELS")]
    pub sel: Vec<String>,
}

impl InputArgs {
    pub fn open(&self) -> Result<Member> {
        store::open(&self.path, if self.raw { Access::READ.raw() } else { Access::READ })
    }
}

#[derive(Args)]
pub struct AxisArgs {
    /// The axes to reduce [default: those of --by, or else all]
    #[arg(long, num_args = 1.., value_delimiter = ',', allow_negative_numbers = true)]
    pub axis: Vec<String>,
    /// Give a result for each month, season, year or dayofyear, or for each value of a variable
    #[arg(long, value_name = "GROUPS")]
    pub by: Option<String>,
    /// Have each group take a centred window of this odd length around each of its positions
    #[arg(long, value_name = "N", requires = "by")]
    pub window: Option<usize>,
}

#[derive(Args)]
pub struct OutputArgs {
    /// Write the result here instead of printing it. In a folder named *.zarr, it joins a group
    /// with its coordinates
    #[arg(short = 'o', long = "output", id = "output", value_name = "PATH")]
    pub path: Option<PathBuf>,
    #[command(flatten)]
    pub layout: LayoutArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Writing")]
pub struct LayoutArgs {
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

impl LayoutArgs {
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

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Summary {
    Count,
    Missing,
    Min,
    Max,
    Mean,
    Std,
    Median,
}

impl Summary {
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }
}
