//! Printing, as NumPy does with its default options.

mod float;

use std::fmt;

use nthdim_core::index::Pick;

use nthdim_core::{ByteOrder, DType, Kind, NAT, Result, TimeBase, format_datetime};

use self::float::Floats;
use crate::{Array, Scalar};

const LINE_WIDTH: usize = 75;
/// Of a larger array, only `EDGE` items at each end of each axis are shown.
const SHOWN_WHOLE: usize = 1000;
const EDGE: usize = 3;
/// With many short axes even the edges are too much, and the values are left out.
const MOST_SHOWN: usize = 1 << 20;

/// The values alone, as Python's `str` gives them.
impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.to_text() {
            Ok(text) => f.write_str(&text),
            Err(error) => write!(f, "<{error}>"),
        }
    }
}

/// As Python's `repr`. It reads and computes nothing, so only arrays in memory show their values.
impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const PREFIX: &str = "Array(";
        let values = self
            .layout()
            .is_some()
            .then(|| self.nested(", ", PREFIX.len(), LINE_WIDTH - 1).ok())
            .flatten();
        let mut extras = Vec::new();
        if values.is_none() || self.size() > SHOWN_WHOLE || (self.size() == 0 && self.ndim() != 1) {
            extras.push(format!("shape={}", self.lengths()));
        }
        let implied = matches!(self.dtype(), DType::Bool | DType::I64 | DType::F64 | DType::C128);
        if values.is_none()
            || self.size() == 0
            || !implied
            || self.byte_order() != ByteOrder::NATIVE
        {
            extras.push(format!("dtype={}", dtype_text(self.dtype(), self.byte_order())));
        }
        extras.extend(self.as_stored().map(|stored| format!("stored={:?}", stored.label())));
        let device = self.device();
        extras.extend((device != crate::Device::Cpu).then(|| format!("device='{device}'")));
        let text = PREFIX.to_owned() + values.as_deref().unwrap_or("...");
        let extras = extras.join(", ");
        let last_line = text.rsplit('\n').next().map_or(0, str::len);
        match extras.len() {
            0 => write!(f, "{text})"),
            len if last_line + len + ", )".len() <= LINE_WIDTH => write!(f, "{text}, {extras})"),
            _ => write!(f, "{text},\n{:indent$}{extras})", "", indent = PREFIX.len()),
        }
    }
}

fn dtype_text(dtype: DType, order: ByteOrder) -> String {
    let name = dtype.to_string();
    if order == ByteOrder::NATIVE {
        return if name.contains('[') { format!("'{name}'") } else { name };
    }
    let code = match dtype.kind() {
        Kind::Datetime => 'M',
        Kind::Timedelta => 'm',
        _ => name.chars().next().unwrap_or('?'),
    };
    let sign = if order == ByteOrder::Big { '>' } else { '<' };
    let unit = &name[dtype.name().len()..];
    format!("'{sign}{code}{}{unit}'", dtype.size())
}

impl Array {
    /// What `Display` prints, or the error that reading the elements gave.
    ///
    /// A deferred array is computed, and keeps its elements, only if they will all be shown.
    pub fn to_text(&self) -> Result<String> {
        if let Some(deferred) = self.deferred() {
            let shown = deferred.show(SHOWN_WHOLE)?;
            return shown
                .map_or_else(|| Ok(format!("{self:?}")), |dense| Self::from(dense).to_text());
        }
        self.values_to_text()
    }

    /// As [`Array::to_text`], except that a deferred array always has what is shown of it computed.
    pub fn values_to_text(&self) -> Result<String> {
        if !self.has_known_shape() {
            return crate::graph::persist(&[self])?[0].known_text();
        }
        self.known_text()
    }

    fn known_text(&self) -> Result<String> {
        self.known_shape()?;
        if self.ndim() == 0 {
            return Ok(lone(self.dtype(), self.to_scalar()?));
        }
        self.nested(" ", 0, LINE_WIDTH)
    }

    fn nested(&self, separator: &str, indent: usize, width: usize) -> Result<String> {
        if self.size() == 0 {
            return Ok("[]".into());
        }
        let cut = |len: usize| self.size() > SHOWN_WHOLE && len > 2 * EDGE;
        let axes: Vec<_> = self
            .shape()
            .iter()
            .map(|&len| if cut(len) { (2 * EDGE, true) } else { (len, false) })
            .collect();
        if axes.iter().map(|axis| axis.0).product::<usize>() > MOST_SHOWN {
            return Ok("[...]".into());
        }
        let mut shown = self.clone();
        for (axis, &len) in self.shape().iter().enumerate().filter(|(_, len)| cut(**len)) {
            let edge = |start| shown.along(axis, Pick::Range { start, len: EDGE, step: 1 });
            shown = Self::concat(&[&edge(0)?, &edge(len - EDGE)?], axis as isize)?;
        }
        let dense = shown.operand()?;
        let values: Vec<_> = dense.layout().offsets().map(|at| Scalar::read(&dense, at)).collect();
        Ok(brackets(
            &words(self.dtype(), &values, self.ndim()),
            &axes,
            separator,
            indent + 1,
            width,
        ))
    }
}

/// `axes` holds the number of items shown on each axis, and whether any are left out.
fn brackets(
    words: &[String],
    axes: &[(usize, bool)],
    separator: &str,
    indent: usize,
    width: usize,
) -> String {
    let Some((&(len, cut), inner)) = axes.split_first() else { return words[0].clone() };
    let part = |words| brackets(words, inner, separator, indent + 1, width.saturating_sub(1));
    let mut items: Vec<String> = words.chunks(words.len() / len).map(part).collect();
    if cut {
        items.insert(EDGE, "...".into());
    }
    let margin = " ".repeat(indent);
    if !inner.is_empty() {
        let between = separator.trim_end().to_owned() + &"\n".repeat(inner.len()) + &margin;
        return format!("[{}]", items.join(&between));
    }
    let mut text = String::from("[");
    let mut column = indent;
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            text += separator;
            column += separator.len();
            if column + item.len() >= width {
                text = format!("{}\n{margin}", text.trim_end());
                column = indent;
            }
        }
        text += item;
        column += item.len();
    }
    text + "]"
}

/// Every value as text, all of one width.
fn words(dtype: DType, values: &[Scalar], rank: usize) -> Vec<String> {
    let parts = |part: fn(&Scalar) -> f64| values.iter().map(part).collect::<Vec<_>>();
    if matches!(dtype.kind(), Kind::Float | Kind::Complex) {
        let real = parts(|value| match value {
            Scalar::Float(real) | Scalar::Complex(crate::Complex { re: real, .. }) => *real,
            _ => 0.0,
        });
        let real = Floats::new(dtype.to_real(), false).column(&real);
        if dtype.kind() == Kind::Float {
            return real;
        }
        let imaginary =
            parts(|value| if let Scalar::Complex(value) = value { value.im } else { 0.0 });
        let imaginary = Floats::new(dtype.to_real(), true).column(&imaginary);
        let join = |(real, im): (String, String)| {
            let (digits, padding) = im.split_at(im.trim_end().len());
            format!("{real}{digits}j{padding}")
        };
        return real.into_iter().zip(imaginary).map(join).collect();
    }
    let word = |&value: &Scalar| match (dtype, value) {
        (DType::Datetime(_), _) | (DType::Timedelta(_), Scalar::Int(NAT)) => {
            format!("'{}'", lone(dtype, value))
        }
        (DType::Timedelta(_), Scalar::Int(ticks)) => ticks.to_string(),
        _ => lone(dtype, value),
    };
    let words: Vec<_> = values.iter().map(word).collect();
    let least = if dtype == DType::Bool && rank > 0 { "False".len() } else { 0 };
    let width = words.iter().map(String::len).fold(least, usize::max);
    words.iter().map(|word| format!("{word:>width$}")).collect()
}

/// One value on its own, with every digit that tells it from its neighbours.
fn lone(dtype: DType, value: Scalar) -> String {
    match (dtype, value) {
        (DType::Datetime(_) | DType::Timedelta(_), Scalar::Int(NAT)) => "NaT".into(),
        (DType::Datetime(unit), Scalar::Int(ticks)) => format_datetime(ticks, unit),
        (DType::Timedelta(unit), Scalar::Int(ticks)) => {
            let name = match unit.base {
                TimeBase::Generic => "generic time unit".into(),
                base => format!("{base:?}").to_lowercase(),
            };
            format!("{} {name}s", i128::from(ticks) * i128::from(unit.multiple))
        }
        (_, Scalar::Bool(flag)) => if flag { "True" } else { "False" }.into(),
        (_, Scalar::Int(int)) => int.to_string(),
        (_, Scalar::UInt(int)) => int.to_string(),
        (_, Scalar::Float(float)) => Floats::new(dtype, false).lone(float),
        (_, Scalar::Complex(value)) => {
            let part = |float, signed| {
                let text = Floats::new(dtype.to_real(), signed).lone(float);
                text.strip_suffix(".0").unwrap_or(&text).to_owned()
            };
            match value.re.to_bits() {
                0 => part(value.im, false) + "j",
                _ => format!("({}{}j)", part(value.re, false), part(value.im, true)),
            }
        }
    }
}
