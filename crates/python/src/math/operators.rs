//! Python's operators on arrays.

#![allow(unsafe_op_in_unsafe_fn, reason = "in the slots that PyO3 generates inside a macro")]

use std::borrow::Cow;

use nthdim::Array;
use nthdim::math::{self, Func, Operand};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;

use super::Object;
use super::elementwise::{binary, unary};
use crate::array::Mutable;
use crate::array_like::Weak;
use crate::error::{Exception, raise};
use crate::{ArrayLike, PyArray, Result, adapter, engine};

/// The other operand of an operator. Types that wrap arrays, such as xarray's, are refused, so that
/// Python asks them instead.
pub(super) struct Other<'a>(pub ArrayLike<'a>);

impl<'a, 'py> FromPyObject<'a, 'py> for Other<'a> {
    type Error = Exception;

    #[inline]
    fn extract(object: Borrowed<'a, 'py, PyAny>) -> Result<Self> {
        let is_plain = object.is_exact_instance_of::<PyArray>()
            || Weak::of(object)?.is_some()
            || object.is_exact_instance_of::<numpy::PyUntypedArray>();
        if !is_plain
            && let Some(priority) =
                object.getattr_opt(intern!(object.py(), "__array_priority__"))?
            && priority.gt(0)?
        {
            let operand = adapter::call(object.py(), "nthdim._foreign", "operand", (object,))?;
            if operand.is_none() {
                raise!(Type, "the other operand comes first");
            }
            return Ok(Self(operand.extract::<ArrayLike<'_>>()?.array.into_owned().into()));
        }
        object.extract().map(Self)
    }
}

impl PyArray {
    #[inline]
    pub(super) fn unary<'py>(&self, py: Python<'py>, func: Func) -> Result<Object<'py>> {
        unary(py, func, &*self.array()?, None)
    }

    #[inline]
    fn binary<'py>(
        &self,
        py: Python<'py>,
        func: Func,
        other: &Other<'_>,
        reflected: bool,
    ) -> Result<Object<'py>> {
        let this = self.array()?;
        if reflected {
            return binary(py, func, other.0.parts(), (&this, None), None);
        }
        let Some(origin) = self.origin().and_then(|origin| origin.pass_on(py)) else {
            return binary(py, func, (&this, None), other.0.parts(), None);
        };
        let operand = owned_operand(&other.0);
        let operator = move |x: &Array| math::apply(func, &mut [x.into(), operand()]);
        let result = engine::compute(py, &[&this, &other.0], || {
            let result = operator(&this)?;
            origin.record(&this, operator).map(|()| result)
        })?;
        result.with_origin(Some(origin)).object(py)
    }

    fn divmod<'py>(
        &self,
        py: Python<'py>,
        other: &Other<'_>,
        reflected: bool,
    ) -> Result<(Object<'py>, Object<'py>)> {
        let part = |func| self.binary(py, func, other, reflected);
        Ok((part(Func::FloorDivide)?, part(Func::Remainder)?))
    }
}

/// Gives `other` as an operand, as often as it is called.
fn owned_operand(other: &ArrayLike<'_>) -> impl Fn() -> Operand<'static> + Send + Sync + use<> {
    let (array, weak) = other.parts();
    let array = array.clone();
    move || Operand::new(Cow::Owned(array.clone()), weak)
}

fn in_place(py: Python<'_>, func: Func, this: Mutable, other: &ArrayLike<'_>) -> Result<()> {
    let Mutable { array: mut x, origin } = this;
    engine::run(py, engine::elements([&x, other]), || {
        if let Some(origin) = &origin {
            let operand = owned_operand(other);
            origin.record(&x, move |x| {
                let mut updated = x.copy()?;
                updated.update(func, operand()).map(|()| updated)
            })?;
        }
        x.update(func, other.as_operand())
    })
}

fn refuse_modulus(modulus: Option<Bound<'_, PyAny>>) -> Result<()> {
    if modulus.is_some() {
        raise!(Type, "pow: a modulus is not supported");
    }
    Ok(())
}

macro_rules! operators {
    ($($func:ident $plain:ident $reflected:ident $in_place:ident $(($modulus:ident))?;)+) => {
        #[pymethods]
        impl PyArray {$(
            fn $plain<'py>(&self, py: Python<'py>, other: Other<'_> $(, $modulus: Option<Bound<'_, PyAny>>)?) -> Result<Object<'py>> {
                $(refuse_modulus($modulus)?;)?
                self.binary(py, Func::$func, &other, false)
            }

            fn $reflected<'py>(&self, py: Python<'py>, other: Other<'_> $(, $modulus: Option<Bound<'_, PyAny>>)?) -> Result<Object<'py>> {
                $(refuse_modulus($modulus)?;)?
                self.binary(py, Func::$func, &other, true)
            }

            fn $in_place(this: Mutable, py: Python<'_>, other: ArrayLike<'_> $(, $modulus: Option<Bound<'_, PyAny>>)?) -> Result<()> {
                $(refuse_modulus($modulus)?;)?
                in_place(py, Func::$func, this, &other)
            }
        )+}
    };
}

operators! {
    Add __add__ __radd__ __iadd__;
    Subtract __sub__ __rsub__ __isub__;
    Multiply __mul__ __rmul__ __imul__;
    Divide __truediv__ __rtruediv__ __itruediv__;
    FloorDivide __floordiv__ __rfloordiv__ __ifloordiv__;
    Remainder __mod__ __rmod__ __imod__;
    Pow __pow__ __rpow__ __ipow__ (modulus);
    BitwiseAnd __and__ __rand__ __iand__;
    BitwiseOr __or__ __ror__ __ior__;
    BitwiseXor __xor__ __rxor__ __ixor__;
    BitwiseLeftShift __lshift__ __rlshift__ __ilshift__;
    BitwiseRightShift __rshift__ __rrshift__ __irshift__;
}

#[pymethods]
impl PyArray {
    fn __neg__<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        self.unary(py, Func::Negative)
    }

    fn __pos__<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        self.unary(py, Func::Positive)
    }

    fn __abs__<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        self.unary(py, Func::Abs)
    }

    fn __invert__<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        self.unary(py, Func::BitwiseInvert)
    }

    fn __divmod__<'py>(
        &self,
        py: Python<'py>,
        other: Other<'_>,
    ) -> Result<(Object<'py>, Object<'py>)> {
        self.divmod(py, &other, false)
    }

    fn __rdivmod__<'py>(
        &self,
        py: Python<'py>,
        other: Other<'_>,
    ) -> Result<(Object<'py>, Object<'py>)> {
        self.divmod(py, &other, true)
    }

    fn __richcmp__<'py>(
        &self,
        py: Python<'py>,
        other: Other<'_>,
        op: CompareOp,
    ) -> Result<Object<'py>> {
        let func = match op {
            CompareOp::Lt => Func::Less,
            CompareOp::Le => Func::LessEqual,
            CompareOp::Eq => Func::Equal,
            CompareOp::Ne => Func::NotEqual,
            CompareOp::Gt => Func::Greater,
            CompareOp::Ge => Func::GreaterEqual,
        };
        self.binary(py, func, &other, false)
    }
}
