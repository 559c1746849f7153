//! Sums of products, in Einstein's notation.

use nthdim_core::{DType, Rearrange, Result, Shape, bail};

use crate::arrange::named;
use crate::math::Reduction;
use crate::{Array, Axes};

/// A letter, or an axis under `...` counted backwards from -1.
type Label = i32;

/// An array with a label of its own on each axis.
struct Term {
    array: Array,
    labels: Vec<Label>,
}

/// The labels in `text`, where `...` stands for as many axes as `hidden` makes of the letters' count.
fn parse(text: &str, hidden: impl Fn(usize) -> usize) -> Result<Vec<Label>> {
    let (before, after) = text.split_once("...").map_or((text, None), |(a, b)| (a, Some(b)));
    let letters = before.len() + after.map_or(0, str::len);
    if !before.chars().chain(after.unwrap_or("").chars()).all(|c| c.is_ascii_alphabetic()) {
        bail!(Value, "{text:?} is not made of letters and at most one ellipsis");
    }
    let hidden = after.map_or(0, |_| hidden(letters)) as Label;
    let after = after.unwrap_or("").bytes().map(Label::from);
    Ok(before.bytes().map(Label::from).chain(-hidden..0).chain(after).collect())
}

impl Term {
    /// Axes with the same label give way to their diagonal.
    fn new(mut array: Array, mut labels: Vec<Label>) -> Result<Self> {
        let twins = |labels: &[Label]| {
            (0..labels.len())
                .find_map(|b| Some((labels[..b].iter().position(|&l| l == labels[b])?, b)))
        };
        while let Some((a, b)) = twins(&labels) {
            if array.known_len(a)? != array.known_len(b)? {
                bail!(Value, "axes {a} and {b} of shape {} differ", array.lengths());
            }
            array = array.diagonal(0, [a as isize, b as isize])?;
            let label = labels.remove(b);
            labels.remove(a);
            labels.push(label);
        }
        Ok(Self { array, labels })
    }

    fn axis(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    fn len(&self, label: Label) -> usize {
        self.axis(label).map_or(1, |axis| self.array.shape()[axis])
    }

    /// The array with its axes in the order of `labels`, and one of length 1 for each that it lacks.
    fn along(&self, labels: &[Label]) -> Result<Array> {
        let order = labels.iter().filter_map(|&label| self.axis(label)).collect();
        let added = (0..).zip(labels).filter(|(_, label)| self.axis(**label).is_none());
        let added: Vec<isize> = added.map(|(axis, _)| axis).collect();
        self.array.rearrange(&Rearrange::Permute(order))?.expand_dims(&added)
    }

    /// Sums over the axes that nothing later needs.
    fn keep(self, is_needed: impl Fn(Label) -> bool) -> Result<Self> {
        let summed = (0..).zip(&self.labels).filter(|(_, label)| !is_needed(**label));
        let summed: Vec<isize> = summed.map(|(axis, _)| axis).collect();
        let axes = Axes::from(Some(&summed[..]));
        let dtype = self.array.dtype();
        let array = match dtype {
            _ if summed.is_empty() => self.array,
            DType::Bool => self.array.any(axes)?,
            _ => self.array.reduce(Reduction::Sum, false, &axes, Some(dtype))?,
        };
        Ok(Self { array, labels: self.labels.into_iter().filter(|&l| is_needed(l)).collect() })
    }

    fn times(self, other: Self, is_needed: impl Fn(Label) -> bool + Copy) -> Result<Self> {
        let left = self.keep(|label| is_needed(label) || other.axis(label).is_some())?;
        let right = other.keep(|label| is_needed(label) || left.axis(label).is_some())?;
        let (shared, rows): (Vec<_>, Vec<_>) =
            left.labels.iter().copied().partition(|&label| right.axis(label).is_some());
        let (stack, summed): (Vec<_>, Vec<_>) = shared.into_iter().partition(|&l| is_needed(l));
        let mut columns = right.labels.clone();
        columns.retain(|&label| left.axis(label).is_none());

        let is_in_memory = left.array.in_memory().and(right.array.in_memory()).is_some();
        let agrees = |&label: &Label| left.len(label) == right.len(label);
        if is_in_memory && !summed.is_empty() && summed.iter().all(agrees) {
            let matrices = |term: &Self, sides: [&[Label]; 2]| {
                let sides_len = sides.map(|side| side.iter().map(|&l| term.len(l)).product());
                let shape = stack.iter().map(|&label| term.len(label)).chain(sides_len).collect();
                term.along(&[&stack, sides[0], sides[1]].concat())?
                    .rearrange(&Rearrange::Reshape(shape))
            };
            let product = matrices(&left, [&rows, &summed])?
                .matmul(&matrices(&right, [&summed, &columns])?)?;
            let mut shape = Shape::from(&product.shape()[..stack.len()]);
            shape.extend(
                rows.iter().map(|&l| left.len(l)).chain(columns.iter().map(|&l| right.len(l))),
            );
            let labels = [stack, rows, columns].concat();
            return Ok(Self { array: product.rearrange(&Rearrange::Reshape(shape))?, labels });
        }
        // The product fuses into its sum, so it streams and is never held whole.
        let labels = [&left.labels[..], &columns].concat();
        Self { array: (left.along(&labels)? * right.along(&labels)?)?, labels }.keep(is_needed)
    }
}

/// NumPy's `einsum`, such as `"ij,jk->ik"`. The operands are taken in pairs from the left.
///
/// ```
/// # use nthdim::{array, linalg::einsum};
/// let weighted = einsum("ty,y->t", &[&array![[1, 2], [3, 4]], &array![10, 1]])?;
/// assert_eq!(weighted, array![12, 34]);
/// # Ok::<(), nthdim::Error>(())
/// ```
pub fn einsum(subscripts: &str, operands: &[&Array]) -> Result<Array> {
    named("einsum", || {
        let subscripts = subscripts.replace(' ', "");
        let (inputs, output) =
            subscripts.split_once("->").map_or((&*subscripts, None), |(a, b)| (a, Some(b)));
        if inputs.split(',').count() != operands.len() {
            bail!(Value, "{subscripts:?} does not describe {} operands", operands.len());
        }
        let dtype =
            operands.iter().try_fold(operands[0].dtype(), |all, x| all.promote(x.dtype()))?;
        let mut terms = Vec::new();
        let mut all = Vec::new();
        for (text, &x) in inputs.split(',').zip(operands) {
            let labels = parse(text, |letters| x.ndim().saturating_sub(letters))?;
            if labels.len() != x.ndim() {
                bail!(Value, "{text:?} does not describe shape {}", x.lengths());
            }
            all.extend_from_slice(&labels);
            terms.push(Term::new(
                if x.dtype() == dtype { x.clone() } else { x.astype(dtype)? },
                labels,
            )?);
        }
        all.sort_unstable();
        let hidden = all.first().map_or(0, |&first| first.min(0).unsigned_abs() as usize);
        let once = all.chunk_by(Label::eq).filter(|run| run.len() == 1 || run[0] < 0);
        let output =
            output.map_or(Ok(once.map(|run| run[0]).collect()), |text| parse(text, |_| hidden))?;
        let is_sound =
            |(nth, label): (usize, &Label)| all.contains(label) && !output[..nth].contains(label);
        if !output.iter().enumerate().all(is_sound) || (hidden > 0 && !output.contains(&-1)) {
            bail!(Value, "the output of {subscripts:?} does not fit its inputs");
        }

        terms.reverse();
        let mut product = terms.pop().expect("there is an operand for each input");
        while let Some(next) = terms.pop() {
            let is_later = |label| terms.iter().any(|term| term.axis(label).is_some());
            product = product.times(next, |label| output.contains(&label) || is_later(label))?;
        }
        product.keep(|label| output.contains(&label))?.along(&output)
    })
}
