//! Conversion by value.

use nthdim_core::{DType, Dense, Kind, NAT, Result, bail, format_datetime, with_word};
use nthdim_cpu::{cast, contiguous};

use crate::zarr::meta::Cell;

/// Converts `values` to `dtype`. A narrower float rounds, and any other change is an error.
pub fn exactly(values: &Dense, dtype: DType) -> Result<Dense> {
    let from = values.dtype();
    if from == dtype {
        return Ok(values.clone());
    }
    let values = contiguous(values)?;
    let converted = cast(&values, dtype)?;
    let is_inexact = |dtype: DType| matches!(dtype.kind(), Kind::Float | Kind::Complex);
    let wrong =
        if is_inexact(from) && (dtype.kind() == from.kind() || dtype.kind() == Kind::Complex) {
            first_overflow(&values, &converted)?
        } else {
            first_change(&values, &converted)?
        };
    if let Some(index) = wrong {
        bail!(Value, "{dtype} cannot hold the value {}", show(&values, index)?);
    }
    Ok(converted)
}

/// The element at this row-major position, as text.
pub fn show(values: &Dense, index: usize) -> Result<String> {
    let position = values.layout().offsets_in(index..index + 1).next().unwrap_or(0);
    let cell =
        Cell::first_of(&values.with_layout(nthdim_core::Layout::new(&[], &[], position)?)?);
    Ok(match cell.dtype {
        DType::Datetime(unit) => format_datetime(cell.to_integer() as i64, unit),
        DType::Timedelta(_) if cell.to_integer() == NAT.into() => "NaT".into(),
        DType::Timedelta(unit) => format!("{} {unit}", cell.to_integer()),
        dtype if dtype.kind() == Kind::Float => format!("{:?}", cell.to_float()),
        _ => cell.to_json().to_string(),
    })
}

/// The real numbers that make up the values, as wide floats.
fn parts(values: &Dense, like: DType) -> Result<Dense> {
    cast(values, if like.kind() == Kind::Complex { DType::C128 } else { DType::F64 })
}

fn first_overflow(values: &Dense, converted: &Dense) -> Result<Option<usize>> {
    let (from, to) = (values.dtype().to_real(), converted.dtype().to_real());
    if to.size() > from.size() {
        return Ok(None);
    }
    let (before, after) = (parts(values, values.dtype())?, parts(converted, values.dtype())?);
    let mut pairs = before.cells::<f64>().iter().zip(after.cells::<f64>());
    let part = pairs.position(|(before, after)| after.is_infinite() && before.is_finite());
    Ok(part.map(|part| part / (before.dtype().size() / 8)))
}

fn first_change(values: &Dense, converted: &Dense) -> Result<Option<usize>> {
    let (from, to) = (values.dtype(), converted.dtype());
    let restored = cast(converted, from)?;
    let changed = if matches!(from.kind(), Kind::Float | Kind::Complex | Kind::Bool) {
        let (before, after) = (parts(values, from)?, parts(&restored, from)?);
        let mut pairs = before.cells::<f64>().iter().zip(after.cells::<f64>());
        let part = pairs.position(|(a, b)| a != b && !(a.is_nan() && b.is_nan()));
        part.map(|part| part / (before.dtype().size() / 8))
    } else {
        with_word!(from, Word => {
            let before = values.contiguous_cells::<Word>().unwrap_or_default();
            before.iter().zip(restored.cells::<Word>()).position(|(a, b)| a != b)
        })
    };
    // Wrapping around between signed and unsigned is undone by the way back.
    let has_sign = |dtype: DType| dtype.kind() != Kind::Unsigned;
    if changed.is_some() || has_sign(from) == has_sign(to) {
        return Ok(changed);
    }
    let signed = cast(if has_sign(from) { values } else { converted }, DType::F64)?;
    Ok(signed.cells::<f64>().iter().position(|value| *value < 0.0 || value.is_nan()))
}
