//! What can be typed.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use nthdim::store::{self, Access, Compression, FileSet, JoinAxis, Member, Mode, Settings};
use nthdim::{Options, QuantileMethod, Result};
use nthdim_core::bail;

/// Exact order statistics of arrays in Zarr, NetCDF, HDF5, TIFF, FITS and .npy files.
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

impl Arguments {
    /// Parses a command line, in which `convert` may have its output last instead of after `-o`.
    pub fn read(words: impl IntoIterator<Item = OsString>) -> Result<Self, clap::Error> {
        let mut arguments = Self::try_parse_from(words)?;
        if let Command::Convert { input, output: output @ None, .. } = &mut arguments.command {
            // Of more paths than two, the last may well be an input that a shell has matched.
            if input.paths.len() != 2 {
                let message =
                    "convert takes an input and an output, or several inputs and -o OUTPUT";
                return Err(Self::command().error(ErrorKind::MissingRequiredArgument, message));
            }
            *output = input.paths.pop();
        }
        Ok(arguments)
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Describe an array, or list a group
    Info {
        #[command(flatten)]
        input: InputArgs,
    },
    /// Copy an array or a group to Zarr v3, or to a .zip, .npy, .nc, .tif or .fits file
    #[command(
        override_usage = "nthdim convert [OPTIONS] <INPUT> <OUTPUT>\n       nthdim convert [OPTIONS] <INPUT>... -o <OUTPUT>"
    )]
    Convert {
        #[command(flatten)]
        input: InputArgs,
        /// Where to write it. In a folder named *.zarr, an array joins a group with its coordinates
        #[arg(short, long, value_name = "OUTPUT")]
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
    /// A Zarr folder, a file, a path inside either, or a URL. Several files, or a pattern in quotes such
    /// as "tas_*.nc", are joined
    #[arg(value_name = "INPUT", required = true)]
    paths: Vec<PathBuf>,
    /// The array to take from a group, or from each file
    #[arg(short, long, value_name = "NAME")]
    variable: Option<String>,
    /// The axis to join files along [default: time if they have it, and otherwise a new first one]
    #[arg(long, value_name = "AXIS", allow_negative_numbers = true)]
    join: Option<String>,
    /// Join files along a new first axis, even if they have time
    #[arg(long, conflicts_with = "join")]
    stack: bool,
    /// Take the stored numbers, without unpacking them or masking missing ones
    #[arg(long)]
    raw: bool,
    /// Take only these labels of an axis, such as time=1961:1990 or level=850. It may be repeated
    #[arg(long, value_name = "AXIS=LABELS")]
    pub sel: Vec<String>,
}

impl InputArgs {
    pub fn open(&self) -> Result<Member> {
        let files = match &self.paths[..] {
            [pattern] if FileSet::is_pattern(pattern) => FileSet::Pattern(pattern.clone()),
            [path] if self.join.is_none() && !self.stack => return self.open_one(path),
            paths => FileSet::List(paths.into()),
        };
        let axis = match &self.join {
            Some(axis) => {
                axis.parse().map_or_else(|_| JoinAxis::Named(axis.clone()), JoinAxis::Number)
            }
            None if self.stack => JoinAxis::New,
            None => JoinAxis::TimeOrNew,
        };
        store::open_many(&files, self.variable.as_deref(), &axis, !self.raw)
    }

    fn open_one(&self, path: &Path) -> Result<Member> {
        let member = store::open(path, Access { writable: false, decode: !self.raw })?;
        match (member, &self.variable) {
            (member, None) => Ok(member),
            (Member::Group(group), Some(name)) if group.contains(name)? => group.get(name),
            (Member::Group(group), Some(name)) => {
                bail!(
                    NotFound,
                    "{}: it has no variable {name:?}; it has ({})",
                    group.label(),
                    group.names()?.join(", ")
                )
            }
            (Member::Array(array), Some(_)) => {
                bail!(Value, "{}: it is one array, and takes no --variable", array.label())
            }
        }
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
    /// Write the result here instead of printing it. In a .nc file, or in a folder named *.zarr, it
    /// has its coordinates beside it
    #[arg(short = 'o', long = "output", id = "output", value_name = "PATH")]
    pub path: Option<PathBuf>,
    #[command(flatten)]
    pub layout: LayoutArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Writing")]
pub struct LayoutArgs {
    /// Replace the array or the file that is there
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
