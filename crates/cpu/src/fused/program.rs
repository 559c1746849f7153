//! The steps of a fused loop.

use nthdim_core::op::Func;
use nthdim_core::{DType, Kind, Result, error};
use nthdim_kernels::map::{Kernel, cast_step};
use smallvec::{SmallVec, smallvec};

/// A function such as `exp` takes about as long as moving its result this many times.
pub(super) const SLOW_STEP_COST: usize = 8;

/// Where a block of values comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    Input(u16),
    Step(u16),
}

/// An input of a [`Program`] or the result of one of its steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ValueId {
    pub(super) place: Origin,
    pub(super) dtype: DType,
}

/// One call of a kernel.
#[derive(Clone, Copy, Debug)]
pub(super) struct Instruction {
    pub kernel: Kernel,
    pub args: [Option<Origin>; 3],
    /// The bytes in an element of the result.
    pub size: u8,
    /// The register that holds the result.
    pub register: u16,
}

/// Elementwise steps that run together on one block after another.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub(super) inputs: u16,
    pub(super) steps: SmallVec<[Instruction; 3]>,
    pub(super) registers: u16,
    /// The work for one element, roughly in bytes that could be moved in the same time.
    pub(super) cost: usize,
    /// The bytes in an element of its widest value.
    pub(super) widest: usize,
    result: Option<ValueId>,
}

impl Program {
    /// Declares the next input.
    #[inline]
    pub fn input(&mut self, dtype: DType) -> ValueId {
        self.inputs += 1;
        self.cost += dtype.size();
        self.widest = self.widest.max(dtype.size());
        ValueId { place: Origin::Input(self.inputs - 1), dtype }
    }

    #[inline]
    fn push(&mut self, kernel: Kernel, args: &[ValueId], dtype: DType) -> ValueId {
        let args = [0, 1, 2].map(|i| args.get(i).map(|value| value.place));
        self.cost += dtype.size();
        self.widest = self.widest.max(dtype.size());
        self.steps.push(Instruction { kernel, args, size: dtype.size() as u8, register: 0 });
        ValueId { place: Origin::Step(self.steps.len() as u16 - 1), dtype }
    }

    /// Converts a value to `dtype`.
    #[inline]
    pub fn cast(&mut self, mut value: ValueId, dtype: DType) -> Result<ValueId> {
        while value.dtype != dtype
            && let Some((kernel, reached)) = cast_step(value.dtype, dtype)?
        {
            value = self.push(kernel, &[value], reached);
        }
        Ok(ValueId { dtype, ..value })
    }

    /// Applies a function to as many values as it takes.
    #[inline]
    pub fn apply(&mut self, func: Func, operands: &[ValueId]) -> Result<ValueId> {
        let mut values = [0, 1, 2].map(|i| operands[i.min(operands.len() - 1)]);
        let signature = func.signature(&values.map(|value| value.dtype)[..operands.len()])?;
        for (i, dtype) in signature.inputs.into_iter().enumerate() {
            values[i] = if i < operands.len() { self.cast(values[i], dtype)? } else { values[0] };
        }
        self.lower(func, values, signature.output)
    }

    /// Adds the kernels of `func`, which may be those of other functions or of a wider dtype.
    fn lower(&mut self, func: Func, values: [ValueId; 3], output: DType) -> Result<ValueId> {
        use Func::*;
        use Kind::{Bool, Complex, Float, Signed, Unsigned};
        let [x, y, z] = values;
        let kind = x.dtype.kind();
        let kernel = match (func, kind) {
            (Greater, _) => return self.lower(Less, [y, x, x], output),
            (GreaterEqual, _) => return self.lower(LessEqual, [y, x, x], output),
            (Square, _) => return self.lower(Multiply, values, output),
            (Multiply, _) if x.dtype != output => return self.lower(func, [y, x, x], output),
            (Clip, _) => {
                let raised = self.lower(Maximum, values, output)?;
                return self.lower(Minimum, [raised, z, z], output);
            }
            (Abs, Complex) => {
                let re = self.lower(Real, values, output)?;
                let im = self.lower(Imag, values, output)?;
                return self.lower(Hypot, [re, im, im], output);
            }
            (Positive, _)
            | (Abs, Bool | Unsigned)
            | (Ceil | Floor | Rint | Trunc, Bool | Signed | Unsigned)
            | (Conj | Real, Bool | Signed | Unsigned | Float) => return Ok(x),
            (IsFinite, Bool | Signed | Unsigned) => Some(Kernel::TRUE),
            (Signbit, Bool | Unsigned) | (IsNan, Bool | Signed | Unsigned) => Some(Kernel::ZERO),
            (Imag, _) if kind != Complex => Some(Kernel::ZERO),
            (IsInf, _) if !matches!(kind, Float | Complex) => Some(Kernel::ZERO),
            _ => Kernel::of(func, [x.dtype, y.dtype, z.dtype]),
        };
        if let Some(kernel) = kernel {
            self.cost += if func.is_slow() { SLOW_STEP_COST * output.size() } else { 0 };
            return Ok(self.push(kernel, &values[..func.arity()], output));
        }
        let wide = match x.dtype {
            DType::F16 | DType::BF16 => DType::F32,
            DType::C64 => DType::C128,
            dtype => return Err(error!(Type, "not defined for {dtype}")),
        };
        let first = self.cast(x, wide)?;
        let second = if y == x { first } else { self.cast(y, wide)? };
        let wide_output = if output == x.dtype { wide } else { output };
        let result = self.lower(func, [first, second, second], wide_output)?;
        self.cast(result, output)
    }

    /// Names the result, and gives each step a register that no live value holds.
    #[inline]
    pub fn finish(&mut self, result: ValueId) {
        self.result = Some(result);
        if self.steps.len() > 1 {
            self.assign_registers(result.place);
        }
    }

    fn assign_registers(&mut self, result: Origin) {
        let mut last_use: SmallVec<[usize; 8]> = smallvec![0; self.steps.len()];
        let uses =
            self.steps.iter().enumerate().flat_map(|(i, step)| step.args.map(|arg| (i, arg)));
        for (user, place) in uses.chain([(usize::MAX, Some(result))]) {
            if let Some(Origin::Step(step)) = place {
                last_use[usize::from(step)] = user;
            }
        }
        let mut busy_until = SmallVec::<[usize; 8]>::new();
        for (index, step) in self.steps.iter_mut().enumerate() {
            let register = busy_until.iter().position(|&last| last < index).unwrap_or_else(|| {
                busy_until.push(0);
                busy_until.len() - 1
            });
            busy_until[register] = last_use[index];
            step.register = register as u16;
        }
        self.registers = busy_until.len() as u16;
    }

    #[inline]
    pub(super) fn result(&self) -> ValueId {
        self.result.expect("a program is finished before it runs")
    }

    /// The dtype of the result.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.result().dtype
    }
}
