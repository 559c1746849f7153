//! The time and the scratch memory that kernels take, as a planner needs to know them.
//!
//! Times are counted in bytes that could be copied meanwhile. They are rough ratios from the
//! benchmarks, and serve only to choose between plans. Scratch is a promise, which a test checks.

use nthdim_core::DType;
use nthdim_core::op::{BinOp, Input, LinalgOp, MoveOp, Op, Output};

/// No kernel works on more lanes than this at a time, over all its threads, unless they are short.
const LANES_AT_ONCE: usize = 256;
/// Short lanes come in batches of up to this many elements.
const BATCH_ELEMENTS: usize = 128 << 10;

/// What a kernel takes beside its inputs and results. Fixed buffers that fit a core's cache are left out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demand {
    /// Bytes for each element of the lanes of the first input that it works on at once.
    pub lane_scratch: usize,
    /// Bytes for each element of the first input.
    pub first_scratch: usize,
    /// Bytes for each element of the other inputs.
    pub other_scratch: usize,
    /// Bytes for each element of the last input, if that labels the others.
    pub label_scratch: usize,
    /// Bytes for each element of the first result.
    pub result_scratch: usize,
    /// Bytes that do not depend on the inputs.
    pub fixed_scratch: usize,
    /// Time for each byte of the first input.
    pub input_time: f64,
    /// Time for each element of the first result.
    pub result_time: f64,
    /// Time for each pair of an element of the first result and an element of a lane.
    pub pair_time: f64,
    /// Time for each call.
    pub call_time: f64,
    /// Whether a result takes so much longer to compute than to read that it is worth keeping.
    pub is_costly: bool,
}

impl Demand {
    /// That of `op`, on inputs of these dtypes.
    pub fn of(op: &Op, dtypes: &[DType]) -> Self {
        let first = dtypes.first().copied().unwrap_or(DType::F64);
        match op {
            // A fused program works block by block, in the first cache.
            Op::Cast(_) | Op::Map(_) => Self::default(),
            Op::Reduce(_) => Self { is_costly: true, ..Self::default() },
            Op::Scan(_) => Self::of_scan(first),
            Op::Linalg(op) => Self::of_linalg(*op, dtypes),
            Op::Fourier(_) => Self::of_transform(first),
            Op::Random(_) => {
                Self { other_scratch: 8, first_scratch: 8, result_time: 30.0, ..Self::default() }
            }
            Op::Move(op) => Self::of_move(op, first),
            Op::Bin(op) => Self::of_bins(*op),
            Op::Order(op) => crate::order::demand(op, dtypes),
            Op::Window(op) => crate::window::demand(op, first),
            Op::Group(op) => crate::group::demand(op, dtypes),
            Op::User(op) => crate::user::demand(op, dtypes),
        }
    }

    /// The bytes of scratch for each element of the first input, if that is a single lane.
    pub fn element_scratch(&self) -> usize {
        self.lane_scratch + self.first_scratch
    }

    /// The bytes of scratch for one call, whose first input has lanes of `lane_len`.
    pub fn scratch(&self, inputs: &[Input<'_>], lane_len: usize, result: &Output) -> usize {
        let first = inputs.first().map_or(0, Input::size);
        let others = inputs.iter().skip(1).map(Input::size).fold(0, usize::saturating_add);
        let in_hand = first.min(lane_len.saturating_mul(LANES_AT_ONCE).max(BATCH_ELEMENTS));
        [
            in_hand.saturating_mul(self.lane_scratch),
            first.saturating_mul(self.first_scratch),
            others.saturating_mul(self.other_scratch),
            inputs.last().map_or(0, Input::size).saturating_mul(self.label_scratch),
            result.size().saturating_mul(self.result_scratch),
        ]
        .into_iter()
        .fold(self.fixed_scratch, usize::saturating_add)
    }

    /// The time for one call, beside that of reading its inputs once.
    pub fn time(&self, inputs: &[Input<'_>], lane_len: usize, result: &Output) -> f64 {
        let read = inputs.first().map_or(0, Input::bytes) as f64;
        let each_result = self.result_time + self.pair_time * lane_len as f64;
        self.call_time + self.input_time * read + each_result * result.size() as f64
    }

    fn of_scan(dtype: DType) -> Self {
        let plain = Self { lane_scratch: 8, is_costly: true, ..Self::default() };
        match dtype {
            // These are summed in a wider dtype, and then rounded.
            DType::F16 | DType::BF16 => Self { result_scratch: 4, input_time: 1.0, ..plain },
            DType::C64 => Self { result_scratch: 16, input_time: 1.0, ..plain },
            _ => plain,
        }
    }

    fn of_linalg(op: LinalgOp, dtypes: &[DType]) -> Self {
        let size = dtypes.iter().map(|dtype| dtype.size()).max().unwrap_or(0);
        if op != LinalgOp::Matmul {
            // Matrices are converted to floats and copied, and a decomposition works on several.
            let wide = size.max(8);
            return Self {
                lane_scratch: 6 * wide,
                first_scratch: 2 * wide,
                other_scratch: 2 * wide,
                input_time: 8.0,
                is_costly: true,
                ..Self::default()
            };
        }
        // Operands may be packed, and half floats and mixed dtypes are converted first.
        let is_converted = size <= 2 || dtypes.iter().any(|&dtype| dtype != dtypes[0]);
        let converted = if is_converted { size.max(8) } else { 0 };
        Self {
            first_scratch: size + converted,
            other_scratch: size + converted,
            result_scratch: converted,
            pair_time: 0.25,
            is_costly: true,
            ..Self::default()
        }
    }

    fn of_transform(dtype: DType) -> Self {
        Self {
            lane_scratch: 8 * dtype.size().max(4),
            first_scratch: 2 * dtype.size().max(8),
            input_time: 8.0,
            is_costly: true,
            ..Self::default()
        }
    }

    fn of_move(op: &MoveOp, dtype: DType) -> Self {
        match op {
            // Indices are converted to int64, and then to offsets.
            MoveOp::Gather { .. } | MoveOp::GatherAlong { .. } => {
                Self { other_scratch: 16, result_time: 8.0, ..Self::default() }
            }
            MoveOp::Compress { .. } => Self { other_scratch: 16, ..Self::default() },
            MoveOp::Repeat { .. } | MoveOp::Nonzero => {
                Self { result_scratch: 16, ..Self::default() }
            }
            // Each margin is copied out of the result before it is written back.
            MoveOp::Pad { mode: Some(_), .. } => {
                Self { result_scratch: dtype.size(), ..Self::default() }
            }
            MoveOp::Copy
            | MoveOp::Concat { .. }
            | MoveOp::Roll { .. }
            | MoveOp::Triangle { .. }
            | MoveOp::Pad { mode: None, .. }
            | MoveOp::Ravel { .. }
            | MoveOp::Unravel { .. } => Self::default(),
        }
    }

    fn of_bins(op: BinOp) -> Self {
        match op {
            BinOp::Digitize { .. } => {
                Self { first_scratch: 16, other_scratch: 16, result_time: 8.0, ..Self::default() }
            }
            // Lanes of all three inputs and of the result are gathered, and widened to float64.
            BinOp::InterpLanes { .. } => Self {
                lane_scratch: 32,
                other_scratch: 16,
                result_time: 24.0,
                is_costly: true,
                ..Self::default()
            },
            BinOp::Count { .. }
            | BinOp::Edges { .. }
            | BinOp::Histogram { .. }
            | BinOp::Interp { .. } => {
                Self { first_scratch: 16, other_scratch: 16, input_time: 4.0, ..Self::default() }
            }
        }
    }
}
