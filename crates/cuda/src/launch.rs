//! Specialises a kernel and queues it.
//!
//! A kernel is one file of CUDA C++ that includes nothing. Its launch says which types and constants
//! it has, and what is in its one parameter `a`. The declaration of that parameter is generated along
//! with its bytes, so the two cannot disagree.

use std::ffi::CStr;
use std::fmt::{Display, Write};

use nthdim_core::{DType, Result};

use crate::walk::Walk;
use crate::{Gpu, Tensor};

/// The threads in a block of any kernel.
pub(crate) const THREADS: usize = 256;

pub(crate) const WARP: usize = 32;

const PRELUDE: &str = include_str!("../kernels/prelude.cuh");

/// The text of a kernel, after that of the headers that it needs.
pub(crate) struct Kernel {
    pub name: &'static CStr,
    pub text: &'static str,
}

/// The [`Kernel`] in `kernels/NAME.cu`: `kernel!("name", "header", ...)`.
macro_rules! kernel {
    ($name:literal $(, $header:literal)*) => {
        const {
            &$crate::launch::Kernel {
                name: match std::ffi::CStr::from_bytes_with_nul(concat!($name, "_kernel\0").as_bytes()) {
                    Ok(name) => name,
                    Err(_) => panic!("a name has no zero bytes"),
                },
                text: concat!(
                    $(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/", $header, ".cuh")),)*
                    include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/", $name, ".cu")),
                ),
            }
        }
    };
}
pub(crate) use kernel;

/// What kernels call elements of `dtype`.
pub(crate) fn type_name(dtype: DType) -> &'static str {
    const NAMES: [&str; 15] = [
        "boolean", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32",
        "f64", "u64", "u128",
    ];
    dtype.numeric_index().map_or("ticks", |index| NAMES[index])
}

/// The dtype that elements of `dtype` are moved as, so that one kernel serves each size.
pub(crate) fn word(dtype: DType) -> DType {
    [DType::U8, DType::U16, DType::U32, DType::U64, DType::C128][dtype.size().ilog2() as usize]
}

/// One run of a kernel. It borrows the arrays that the kernel touches.
#[derive(Clone)]
pub(crate) struct Launch<'a> {
    kernel: &'static Kernel,
    definitions: String,
    fields: String,
    words: Vec<u64>,
    arrays: std::marker::PhantomData<&'a Tensor>,
}

impl<'a> Launch<'a> {
    pub fn new(kernel: &'static Kernel) -> Self {
        let (definitions, fields) = (String::with_capacity(256), String::with_capacity(256));
        Self { kernel, definitions, fields, words: Vec::new(), arrays: std::marker::PhantomData }
    }

    /// Adds a line of source before the kernel's own.
    pub fn define(mut self, line: impl Display) -> Self {
        let _ = writeln!(self.definitions, "{line}");
        self
    }

    pub fn alias(self, name: &str, meaning: &str) -> Self {
        self.define(format_args!("using {name} = {meaning};"))
    }

    pub fn constant(self, name: &str, value: impl Into<usize>) -> Self {
        self.define(format_args!("constexpr int {name} = {};", value.into()))
    }

    /// Adds a field to the parameter. Its type is aligned to at most 8 bytes, and fills `words`.
    pub fn field(
        mut self,
        declaration: impl Display,
        words: impl IntoIterator<Item = u64>,
    ) -> Self {
        let _ = writeln!(self.fields, "    {declaration};");
        self.words.extend(words);
        self
    }

    pub fn int(self, name: impl Display, value: impl Into<usize>) -> Self {
        self.signed(name, value.into() as isize)
    }

    pub fn signed(self, name: impl Display, value: isize) -> Self {
        self.field(format_args!("i64 {name}"), [value as u64])
    }

    /// Adds a pointer, declared as `declaration`, to the first element of an array. `None` is null.
    pub fn array(self, declaration: impl Display, array: impl Into<Option<&'a Tensor>>) -> Self {
        self.field(declaration, [array.into().map_or(0, Tensor::address)])
    }

    pub fn walk(self, name: &str, walk: &Walk) -> Self {
        self.field(format_args!("Walk<{}, {}> {name}", walk.rank(), walk.arrays()), walk.words())
    }

    /// Queues the kernel on this many blocks.
    pub fn run(mut self, gpu: &Gpu, blocks: usize) -> Result<()> {
        if blocks == 0 {
            return Ok(());
        }
        let (Kernel { name, text }, bytes) = (self.kernel, 8 * self.words.len());
        let (title, definitions, fields) = (name.to_string_lossy(), self.definitions, self.fields);
        let specifics = format!("// {title}\n{definitions}struct Args {{\n{fields}}};\n");
        let source = || {
            format!(
                "constexpr int THREADS = {THREADS};\n{PRELUDE}\n{specifics}\
                 static_assert(sizeof(Args) == {bytes});\n#define KERNEL_NAME {title}\n\n{text}"
            )
        };
        // SAFETY: the parameter was declared field by field as it was filled. Its arrays are alive,
        // and are freed in the order of the stream. Each kernel stays within the lengths and
        // layouts that its caller in this crate takes from those arrays.
        unsafe { gpu.launch((name, &specifics, source), [blocks, THREADS], &mut self.words) }
    }
}

/// How many blocks keep `gpu` busy to the end.
pub(crate) fn busy_blocks(gpu: &Gpu) -> usize {
    /// A multiprocessor holds 1,024 to 2,048 threads, which is 4 to 8 blocks. A few more than that
    /// even out blocks that take different times.
    const BLOCKS_PER_PROCESSOR: usize = 12;
    BLOCKS_PER_PROCESSOR * gpu.processors()
}

/// Cuts each of `lanes` lanes of `len` elements into parts, so that all the parts keep `gpu` busy.
/// Gives the length of a part, which is a multiple of `tile`, and the parts in a lane.
pub(crate) fn parts(gpu: &Gpu, lanes: usize, len: usize, tile: usize) -> (usize, usize) {
    // Kernels count within a part in 32 bits.
    const LONGEST: usize = 1 << 30;
    let wanted = busy_blocks(gpu).div_ceil(lanes.max(1));
    let part = len.div_ceil(wanted).clamp(1, LONGEST).next_multiple_of(tile);
    (part, len.div_ceil(part).max(1))
}
