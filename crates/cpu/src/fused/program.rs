//! The steps of a fused loop.

use nthdim_core::{DType, Result};
use nthdim_kernels::map::{Kernel, cast_step};
use smallvec::{SmallVec, smallvec};

/// Where a block of values is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    Input(u16),
    Step(u16),
}

/// An input of a [`Program`] or the result of one of its steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    pub(super) place: Place,
    pub(super) dtype: DType,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pub kernel: Kernel,
    pub args: [Option<Place>; 3],
    /// The bytes in an element of the result.
    pub size: u8,
    /// The register that holds the result.
    pub register: u16,
}

/// Elementwise steps that run together on one block after another.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub(super) inputs: u16,
    pub(super) steps: SmallVec<[Step; 3]>,
    pub(super) registers: u16,
    result: Option<Value>,
}

impl Program {
    /// Declares the next input.
    #[inline]
    pub fn input(&mut self, dtype: DType) -> Value {
        self.inputs += 1;
        Value { place: Place::Input(self.inputs - 1), dtype }
    }

    #[inline]
    pub(super) fn push(&mut self, kernel: Kernel, args: &[Value], dtype: DType) -> Value {
        let args = [0, 1, 2].map(|i| args.get(i).map(|value| value.place));
        self.steps.push(Step { kernel, args, size: dtype.size() as u8, register: 0 });
        Value { place: Place::Step(self.steps.len() as u16 - 1), dtype }
    }

    /// Converts a value to `dtype`.
    #[inline]
    pub fn cast(&mut self, mut value: Value, dtype: DType) -> Result<Value> {
        while value.dtype != dtype
            && let Some((kernel, reached)) = cast_step(value.dtype, dtype)?
        {
            value = self.push(kernel, &[value], reached);
        }
        Ok(Value { dtype, ..value })
    }

    /// Names the result, and gives each step a register that no live value holds.
    #[inline]
    pub fn finish(&mut self, result: Value) {
        self.result = Some(result);
        self.registers = self.steps.len().min(1) as u16;
        if self.steps.len() > 1 {
            self.assign_registers(result.place);
        }
    }

    fn assign_registers(&mut self, result: Place) {
        let mut last_use: SmallVec<[usize; 8]> = smallvec![0; self.steps.len()];
        let uses =
            self.steps.iter().enumerate().flat_map(|(i, step)| step.args.map(|arg| (i, arg)));
        for (user, place) in uses.chain([(usize::MAX, Some(result))]) {
            if let Some(Place::Step(step)) = place {
                last_use[usize::from(step)] = user;
            }
        }
        let mut busy_until = SmallVec::<[usize; 8]>::new();
        for (index, step) in self.steps.iter_mut().enumerate() {
            let register = busy_until.iter().position(|&last| last < index).unwrap_or_else(|| {
                busy_until.push(0);
                busy_until.len() - 1
            });
            (busy_until[register], step.register) = (last_use[index], register as u16);
        }
        self.registers = busy_until.len() as u16;
    }

    #[inline]
    pub(super) fn result(&self) -> Value {
        self.result.expect("a program is finished before it runs")
    }

    /// The dtype of the result.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.result().dtype
    }
}
