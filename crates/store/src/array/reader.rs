//! Reading one commit of an array, whole or tile by tile.

use std::sync::Arc;

use nthdim_core::{Cuts, DType, Dense, Result, bail};

use super::handle::ArrayState;
use super::source::block_of;
use super::stored::{Origin, Window};
use super::zarr_source::ZarrSource;
use crate::json::Object;
use crate::{Points, ReadCost, Source, Stored, Subset};

/// A stored array as of one commit. Any number of threads can read it at once, if it
/// [`is_parallel`](Reader::is_parallel), as every Zarr array is.
///
/// No commit to the same folder can finish while it lives, so drop it before making one.
#[derive(Clone)]
pub struct Reader {
    source: Arc<dyn Source>,
    /// The same source, if it is Zarr, whose numbers can be copied as they are stored and which other
    /// processes can open.
    zarr: Option<Arc<ZarrSource>>,
    view: Subset,
}

impl Reader {
    pub(crate) fn open(stored: &Stored) -> Result<Self> {
        let (source, zarr) = match &stored.origin {
            Origin::Zarr(handle) => {
                let zarr = Arc::new(ZarrSource::open(handle)?);
                (zarr.clone() as Arc<dyn Source>, Some(zarr))
            }
            Origin::Wrapped(source) => (source.clone(), None),
        };
        let view = subset_of(stored, &*source, zarr.as_deref())?;
        Ok(Self { source, zarr, view })
    }

    pub(crate) fn of_zarr(zarr: ZarrSource, view: Subset) -> Self {
        let zarr = Arc::new(zarr);
        Self { source: zarr.clone(), zarr: Some(zarr), view }
    }

    pub(crate) fn zarr(&self) -> Option<&ZarrSource> {
        self.zarr.as_deref()
    }

    pub(crate) fn elements(&self) -> Option<&crate::formats::Elements> {
        self.zarr()?.elements.as_ref()
    }

    pub(crate) fn state(&self) -> Option<&ArrayState> {
        self.zarr().map(|zarr| &*zarr.state)
    }

    /// The same, with a change to how it reads Zarr.
    fn adjusted(self, change: impl FnOnce(&mut ZarrSource)) -> Self {
        let Some(mut zarr) = self.zarr().cloned() else { return self };
        change(&mut zarr);
        Self::of_zarr(zarr, self.view)
    }

    /// The same commit, for `stored`, which has the same [`Stored::identity`].
    pub fn of(&self, stored: &Stored) -> Result<Self> {
        Ok(Self { view: subset_of(stored, &*self.source, self.zarr())?, ..self.clone() })
    }

    /// The same commit, for another subset of the array.
    #[must_use]
    pub fn showing(&self, view: Subset) -> Self {
        Self { view, ..self.clone() }
    }

    /// The same, keeping at most so many bytes of decoded blocks for later reads.
    #[must_use]
    pub fn caching(self, cache: usize) -> Self {
        self.adjusted(|zarr| zarr.cache = cache)
    }

    /// The same, giving the numbers as they are stored.
    pub(crate) fn undecoded(self) -> Self {
        self.adjusted(|zarr| zarr.decodes = false)
    }

    /// The same, but all its reads and stamps are of one state, or fail if another tool has changed it.
    ///
    /// That state is the one at the first of them. It takes 16 bytes for each chunk in the view.
    #[must_use]
    pub fn pinned(self) -> Self {
        let region = self.view.region();
        self.adjusted(|zarr| zarr.pin(&region))
    }

    /// The type of what it reads.
    pub fn dtype(&self) -> DType {
        self.source.dtype()
    }

    /// As [`Source::is_parallel`].
    pub fn is_parallel(&self) -> bool {
        self.source.is_parallel()
    }

    /// Where it is, for messages.
    pub fn label(&self) -> &str {
        self.source.label()
    }

    /// The elements that the array stood for when this was opened. Subsets to read derive from it.
    pub fn view(&self) -> &Subset {
        &self.view
    }

    /// The name of each axis of [`Reader::view`], where it has one.
    pub fn dims(&self) -> Vec<Option<String>> {
        let dims = self.source.dims();
        self.view.axes.iter().map(|walk| dims[(*walk)?.0].clone()).collect()
    }

    /// The attributes, without those that were applied to the values.
    pub fn attrs(&self) -> Object {
        let mut attrs = self.source.attrs();
        crate::formats::follow_view(&mut attrs, &self.source.dims(), &self.view);
        attrs
    }

    /// A number that changes when the elements of [`Reader::view`] do, if the source can tell.
    pub fn stamp(&self) -> Result<Option<u64>> {
        self.source.version(&self.view.region())
    }

    /// The blocks that are decoded whole, along the axes of [`Reader::view`].
    pub fn blocks(&self) -> Cuts {
        self.view.cuts(&block_of(&*self.source))
    }

    /// What reading [`Reader::view`] takes. The elements that it skips in a block are decoded too.
    pub fn read_cost(&self) -> ReadCost {
        let cost = self.source.read_cost();
        let block = block_of(&*self.source);
        let size = |sides: &[usize]| sides.iter().map(|&side| side as f64).product::<f64>();
        let decoded_for_each = size(&block) / size(&self.view.spans(&block));
        ReadCost { element_bytes: (decoded_for_each * cost.element_bytes as f64) as usize, ..cost }
    }

    /// Fails unless this commit has the shape that `stored` last saw, by which an operation on it may
    /// have been worked out.
    pub fn check_shape(&self, stored: &Stored) -> Result<()> {
        if self.view.shape() != stored.shape() {
            let label = self.label();
            bail!(Value, "{label} was resized since this handle last looked at its shape");
        }
        Ok(())
    }

    /// A handle to these elements that goes on showing their present values.
    pub fn live(&self, view: Subset) -> Stored {
        let origin = match self.zarr() {
            Some(zarr) => Origin::Zarr(zarr.handle.clone()),
            None => Origin::Wrapped(self.source.clone()),
        };
        let epoch = self.state().and_then(|state| state.epoch.clone());
        let window = Some(Arc::new(Window { view, epoch }));
        Stored { origin, whole_shape: self.source.shape().into(), window }
    }

    /// The values in `view`, contiguous in a buffer of their own.
    pub fn read(&self, view: &Subset) -> Result<Dense> {
        self.source.read_subset(view, None)
    }

    /// The values at `points` of `view`.
    pub fn read_points(&self, view: &Subset, points: &Points) -> Result<Dense> {
        points.check(view)?;
        self.source.read_subset(view, Some(points))
    }
}

/// The elements of `source` that `stored` stands for.
fn subset_of(stored: &Stored, source: &dyn Source, zarr: Option<&ZarrSource>) -> Result<Subset> {
    let epoch = zarr.and_then(|zarr| zarr.state.epoch.as_deref());
    stored.subset_at(source.shape(), epoch).map_err(|error| error.within(source.label()))
}
