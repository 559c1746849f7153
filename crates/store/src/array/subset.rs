//! Which elements of a stored array are meant.

use nthdim_core::index::{Pick, Picks};
use nthdim_core::shape::{self, Tuple};
use nthdim_core::{Cut, Cuts, Region, Result, Shape, Span, bail};
use smallvec::SmallVec;

/// Evenly spaced elements of a stored array, with their axes in any order.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Subset {
    /// Where the first element is in the array.
    pub(crate) origin: Shape,
    /// For each axis of the view, the axis of the array that it walks along, and by what step.
    pub(crate) axes: SmallVec<[Option<(usize, isize)>; 4]>,
    shape: Shape,
}

/// Positions in some of the axes of a [`Subset`], with the other axes taken whole.
///
/// The elements that they select have the shape `(len, other axes...)`.
#[derive(Clone, Debug)]
pub struct Points {
    /// How many there are.
    pub len: usize,
    /// Each axis, with the coordinate of every point on it. All are within the view.
    pub coordinates: Vec<(usize, Vec<usize>)>,
}

impl Subset {
    pub(crate) fn whole(shape: &[usize]) -> Self {
        let axes = (0..shape.len()).map(|axis| Some((axis, 1))).collect();
        Self { origin: Shape::from_elem(0, shape.len()), axes, shape: shape.into() }
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Its positions on each axis of the whole array, in ascending order.
    pub fn region(&self) -> Region {
        let span = |(axis, &first): (usize, &usize)| {
            let mut walks = self.axes.iter().zip(&self.shape);
            let walk = walks.find_map(|(walk, &len)| Some((walk.filter(|w| w.0 == axis)?.1, len)));
            let (step, len) = walk.unwrap_or((1, 1));
            let back = if step < 0 { len.saturating_sub(1) * step.unsigned_abs() } else { 0 };
            Span { start: first - back, len, step: step.unsigned_abs() }
        };
        self.origin.iter().enumerate().map(span).collect()
    }

    /// The part that `picks`, which were made for this shape, select.
    pub fn pick(&self, picks: &Picks) -> Result<Self> {
        self.check(picks)?;
        let mut view =
            Self { origin: self.origin.clone(), axes: SmallVec::new(), shape: picks.shape() };
        shape::checked_size(&view.shape)?;
        let mut axes = self.axes.iter();
        for pick in &picks.0 {
            let walk = if *pick == Pick::NewAxis { None } else { axes.next().copied().flatten() };
            if let (Some((axis, step)), Pick::At(start) | Pick::Range { start, .. }) = (walk, *pick)
            {
                view.origin[axis] = view.origin[axis].wrapping_add_signed(start as isize * step);
            }
            match *pick {
                Pick::At(_) => {}
                Pick::Range { step: by, .. } => {
                    view.axes.push(walk.map(|(a, step)| (a, step * by)))
                }
                Pick::NewAxis => view.axes.push(None),
            }
        }
        Ok(view)
    }

    /// The picks on the whole array, and then the order of axes, that give this view.
    pub fn as_picks(&self) -> (Picks, Shape) {
        let mut picks = Picks(self.origin.iter().map(|&index| Pick::At(index)).collect());
        // For each axis of the view, the place of its pick.
        let mut places = Shape::new();
        for (walk, &len) in self.axes.iter().zip(&self.shape) {
            places.push(walk.map_or(picks.0.len(), |(axis, _)| axis));
            match *walk {
                Some((axis, step)) => {
                    picks.0[axis] = Pick::Range { start: self.origin[axis], len, step }
                }
                None => picks.0.push(Pick::NewAxis),
            }
        }
        let rank = |place: &usize| places.iter().filter(|other| *other < place).count();
        let order = places.iter().map(rank).collect();
        (picks, order)
    }

    /// The same elements, as a subset of the window of the array that begins at `start`.
    #[must_use]
    pub fn counted_from(&self, start: &[usize]) -> Self {
        let origin = self.origin.iter().zip(start).map(|(origin, start)| origin - start).collect();
        Self { origin, ..self.clone() }
    }

    /// The array may have been resized since the picks were made.
    fn check(&self, picks: &Picks) -> Result<()> {
        let used = || picks.0.iter().filter(|pick| **pick != Pick::NewAxis);
        let fits = |(pick, &bound): (&Pick, &usize)| match *pick {
            Pick::Range { len: 0, .. } | Pick::NewAxis => true,
            Pick::At(index) => index < bound,
            Pick::Range { start, len, step } => {
                let last = start as i128 + (len - 1) as i128 * step as i128;
                step != 0 && start < bound && (0..bound as i128).contains(&last)
            }
        };
        if used().count() != self.shape.len() || !used().zip(&self.shape).all(fits) {
            bail!(Index, "the index does not fit shape {}", Tuple(&self.shape));
        }
        Ok(())
    }

    /// The block of `shape` whose first element is at `start`.
    pub fn window(&self, start: &[usize], shape: &[usize]) -> Result<Self> {
        nthdim_core::Layout::contiguous(&self.shape)?.window(start, shape)?;
        let range = |(&start, &len)| Pick::Range { start, len, step: 1 };
        self.pick(&Picks(start.iter().zip(shape).map(range).collect()))
    }

    /// The same elements with the axes in this order.
    pub fn permute(&self, order: &[usize]) -> Result<Self> {
        if order.len() != self.shape.len() || !(0..order.len()).all(|axis| order.contains(&axis)) {
            bail!(
                Value,
                "{} is no order of the axes of shape {}",
                Tuple(order),
                Tuple(&self.shape)
            );
        }
        let (axes, shape) = order.iter().map(|&axis| (self.axes[axis], self.shape[axis])).unzip();
        Ok(Self { origin: self.origin.clone(), axes, shape })
    }

    /// The shape of the elements that `points` select, or of all of them.
    pub fn selected_shape(&self, points: Option<&Points>) -> Shape {
        let Some(points) = points else { return self.shape.clone() };
        let whole = (0..self.shape.len()).filter(|&axis| points.along(axis).is_none());
        [points.len].into_iter().chain(whole.map(|axis| self.shape[axis])).collect()
    }

    /// How many of its elements along each axis a cell of the array with these `sides` spans.
    pub(crate) fn spans(&self, sides: &[usize]) -> Shape {
        let span = |(axis, step): (usize, isize)| sides[axis].div_ceil(step.unsigned_abs());
        self.axes.iter().map(|walk| walk.map_or(1, span)).collect()
    }

    /// Where the cells of the array with these `sides` begin along each of its axes.
    pub(crate) fn cuts(&self, sides: &[usize]) -> Cuts {
        let cut =
            |(axis, step): (usize, isize)| Cut::every(sides[axis]).picked(self.origin[axis], step);
        self.axes.iter().map(|walk| walk.map_or(Cut::every(1), cut)).collect()
    }

    /// Cuts the view into blocks of at most `tile`, along lines that are multiples of it in the
    /// array. Gives the start and shape of each, in row-major order.
    pub fn tiles(&self, tile: &[usize]) -> impl Iterator<Item = (Shape, Shape)> + use<> {
        let (shape, tile): (_, Shape) =
            (self.shape.clone(), tile.iter().map(|&n| n.max(1)).collect());
        let lead = |axis: usize| match self.axes[axis] {
            Some((along, 1)) if tile[axis] < shape[axis] => self.origin[along] % tile[axis],
            _ => 0,
        };
        let leads: Shape = (0..shape.len()).map(lead).collect();
        let grid: Shape =
            (0..shape.len()).map(|i| (leads[i] + shape[i]).div_ceil(tile[i])).collect();
        (0..grid.iter().product()).map(move |index| {
            let place = crate::zarr::selection::unravel(index, &grid);
            let edge = |i: usize, n: usize| (n * tile[i]).saturating_sub(leads[i]).min(shape[i]);
            let side = |i| (edge(i, place[i]), edge(i, place[i] + 1) - edge(i, place[i]));
            (0..shape.len()).map(side).unzip()
        })
    }
}

impl Points {
    pub(crate) fn along(&self, axis: usize) -> Option<&[usize]> {
        self.coordinates.iter().find(|(along, _)| *along == axis).map(|(_, at)| &at[..])
    }

    pub(crate) fn check(&self, view: &Subset) -> Result<()> {
        let mut seen = Shape::new();
        for (axis, coordinates) in &self.coordinates {
            let len = view.shape.get(*axis).filter(|_| !seen.contains(axis));
            if coordinates.len() != self.len
                || len.is_none_or(|len| coordinates.iter().any(|c| c >= len))
            {
                bail!(Index, "the points do not fit axis {axis} of shape {}", Tuple(&view.shape));
            }
            seen.push(*axis);
        }
        Ok(())
    }
}
