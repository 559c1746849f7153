//! A window that walks through a block one step at a time, so that only its edges change.

/// The offsets of a window's cells, and of its two edges along each axis.
pub struct Stencil {
    cells: Vec<usize>,
    axes: Vec<Edges>,
}

struct Edges {
    stride: usize,
    /// The cells that have no neighbour before them in the window.
    rear: Vec<usize>,
    /// The cells that have no neighbour after them.
    front: Vec<usize>,
}

/// Cells of a window, as offsets from its corner.
#[derive(Clone, Copy)]
pub(super) struct Cells<'a> {
    corner: usize,
    offsets: &'a [usize],
}

impl Cells<'_> {
    /// Their places in the block.
    #[inline(always)]
    pub fn places(self) -> impl Iterator<Item = usize> {
        self.offsets.iter().map(move |offset| self.corner + offset)
    }
}

/// One step of a window, which ends with its corner at `corner`.
pub(super) struct Move<'a> {
    pub corner: usize,
    pub leaving: Cells<'a>,
    pub entering: Cells<'a>,
}

impl Stencil {
    /// The window with these ascending offsets, which moves along axes with these strides.
    pub fn new(cells: Vec<usize>, strides: &[usize]) -> Self {
        let edges = |&stride: &usize| {
            let lacking = |neighbour: &dyn Fn(usize) -> usize| {
                let is_edge = |&cell: &usize| cells.binary_search(&neighbour(cell)).is_err();
                cells.iter().copied().filter(is_edge).collect()
            };
            let rear = lacking(&|cell| cell.wrapping_sub(stride));
            Edges { stride, rear, front: lacking(&|cell| cell + stride) }
        };
        Self { axes: strides.iter().map(edges).collect(), cells }
    }

    /// The number of cells.
    pub(super) fn len(&self) -> usize {
        self.cells.len()
    }

    /// The moves that visit `sides` positions along each axis, turning round at the end of each line.
    /// The first one brings in the whole window.
    #[inline(always)]
    pub(super) fn walk<'a>(&'a self, sides: &'a [usize]) -> Walk<'a> {
        let lines =
            sides.iter().map(|side| Line { steps_left: side - 1, is_forward: true }).collect();
        Walk { stencil: self, sides, lines, corner: None }
    }
}

struct Line {
    steps_left: usize,
    is_forward: bool,
}

pub(super) struct Walk<'a> {
    stencil: &'a Stencil,
    sides: &'a [usize],
    lines: Vec<Line>,
    corner: Option<usize>,
}

impl<'a> Iterator for Walk<'a> {
    type Item = Move<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Move<'a>> {
        let Some(from) = self.corner else {
            self.corner = Some(0);
            let entering = Cells { corner: 0, offsets: &self.stencil.cells };
            return Some(Move { corner: 0, leaving: Cells { corner: 0, offsets: &[] }, entering });
        };
        for (axis, line) in self.lines.iter_mut().enumerate().rev() {
            if line.steps_left == 0 {
                *line = Line { steps_left: self.sides[axis] - 1, is_forward: !line.is_forward };
                continue;
            }
            line.steps_left -= 1;
            let Edges { stride, rear, front } = &self.stencil.axes[axis];
            let (corner, leaving, entering) = if line.is_forward {
                (from + stride, rear, front)
            } else {
                (from - stride, front, rear)
            };
            self.corner = Some(corner);
            let leaving = Cells { corner: from, offsets: leaving };
            return Some(Move { corner, leaving, entering: Cells { corner, offsets: entering } });
        }
        None
    }
}
