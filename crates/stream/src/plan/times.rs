//! The times that plans are compared by.
//!
//! The unit is the time that copying one byte takes. A core copies about 10 GB a second, so 10,000
//! units are about a microsecond. These are estimates of the order of magnitude, for files in the page
//! cache. They choose between plans, and never change a result. Kernels state their own times in
//! [`nthdim_cpu::Demand`].

/// Starting on any step: finding its regions, and allocating its result.
pub const STEP: f64 = 20e3;
/// One byte of an input, for each step of a fused pass. The block is in the first cache.
pub const FUSED_BYTE: f64 = 0.25;
/// One byte that is written to a file. The system has to find and fill a fresh page for it.
pub const WRITTEN_BYTE: f64 = 5.0;

/// One random number.
pub const DRAWN_VALUE: f64 = 30.0;
/// One key of a probe, which is sorted, looked up and put back.
pub const PROBED_KEY: f64 = 40.0;
/// One byte of a merge, which is gathered, sorted and copied out.
pub const MERGED_BYTE: f64 = 8.0;

/// One byte of a spill file: a system call copies it, and then it is moved to its place.
pub const SPILL_BYTE: f64 = 2.0;
/// Finding one run of a spill file.
pub const SPILL_RUN: f64 = 500.0;
/// Starting on one piece of a spill file, which is at least one system call.
pub const SPILL_PIECE: f64 = 25e3;
/// Starting on a region of a spill file.
pub const SPILL_REGION: f64 = 40e3;

/// Finding one block of a local store.
pub const LOCAL_BLOCK: f64 = 10e3;
/// Starting on a region of a local store, which opens at least one file.
pub const LOCAL_REGION: f64 = 100e3;
/// One block behind a network. Many are requested at once.
pub const REMOTE_BLOCK: f64 = 20e3;
/// One round trip over a network, of about 5 ms.
pub const REMOTE_REGION: f64 = 50e6;
