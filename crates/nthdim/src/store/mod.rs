//! Arrays in Zarr stores and `.npy` files.
//!
//! A stored [`Array`] is a handle: clones and basic slices refer to the same elements, and every
//! write is a commit that is all-or-nothing and durable.
//!
//! ```
//! use nthdim::store::{Access, Settings};
//! use nthdim::{Array, array, s};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("counts.zarr");
//! array![[1, 2], [5, 6]].save(&path, &Settings::default())?;
//!
//! let mut counts = Array::open(&path, Access::WRITE)?;
//! let transaction = counts.transaction()?;
//! counts.insert(1, &array![[3, 4]], 0)?;
//! counts.assign(s![.., 0], &0.into())?;
//! transaction.commit()?;
//! assert_eq!(counts, array![[0, 2], [0, 4], [0, 6]]);
//! # Ok::<(), nthdim::Error>(())
//! ```

mod dataset;
pub(crate) mod index;

use std::path::Path;

use nthdim_core::{ByteOrder, DType, Dense, Result, Shape, bail, error};
pub use nthdim_store::json::Object as Attributes;
pub use nthdim_store::{
    Access, Axis, Compression, Group, Info, Member, Mode, Settings, Source, StorageOptions, Stored,
    Text, TextKind, Times, Transaction, attributes, create_group, json, label, open, parse_dtype,
    remove, update_group,
};
use nthdim_store::{Reader, Values};

pub use self::dataset::{Contents, Dataset, Placement, Span, Variable, save_dataset};
use crate::arrange::named;
use crate::array::State;
use crate::stream::{self, Pending, stream_stored};
use crate::{Array, Options, graph};

/// The cache of decoded blocks may take up this share of the memory budget.
const CACHE_SHARE: usize = 4;

/// Copies a group and everything below it to a new one, as one commit.
pub fn save_group(path: &Path, source: &Group, settings: &Settings) -> Result<Group> {
    within_budget(|| nthdim_store::save_group(path, source, settings, stream_stored))
}

/// Runs `write`, and holds the edits that it makes to the memory budget.
fn within_budget<R>(write: impl FnOnce() -> R) -> R {
    nthdim_store::with_budget(Options::in_force().budget(), write)
}

fn reader(stored: &Stored) -> Result<Reader> {
    Ok(stored.reader()?.caching(Options::in_force().budget() / CACHE_SHARE))
}

/// All the values of `stored`. They are streamed if reading them at once would overrun the budget.
pub(crate) fn load(stored: &Stored) -> Result<Dense> {
    let reader = reader(stored)?;
    let (grain, size) = (reader.grain(), reader.view().shape().iter().product::<usize>());
    let copies = size.saturating_mul((grain.copies - 1) * stored.dtype().size());
    let room = Options::in_force().budget() / CACHE_SHARE * (CACHE_SHARE - 1);
    if copies > room {
        let values = stream::compute(nthdim_stream::Plan::new(&[stream::leaf::opened(reader)])?)?;
        return Ok(
            nthdim_cpu::to_byte_order(&*values[0].dense()?, stored.byte_order())?.into_owned()
        );
    }
    let threads = nthdim_core::parallel::threads().min((room - copies) / grain.scratch.max(1));
    nthdim_core::parallel::with_threads(threads, || reader.read(reader.view()))
}

impl From<Stored> for Array {
    fn from(stored: Stored) -> Self {
        Self { state: State::Stored(stored) }
    }
}

impl TryFrom<Member> for Array {
    type Error = crate::Error;

    fn try_from(member: Member) -> Result<Self> {
        match member {
            Member::Array(stored) => Ok(stored.into()),
            Member::Group(group) => {
                let (path, names) = (group.label(), group.names()?.join(", "));
                bail!(Value, "{path}: it is a group, not an array; its members are: {names}")
            }
        }
    }
}

impl Array {
    /// Opens the Zarr array or `.npy` file at `path`. [`open`] also opens groups.
    pub fn open(path: impl AsRef<Path>, access: Access) -> Result<Self> {
        open(path.as_ref(), access)?.try_into()
    }

    /// Creates a stored array whose cells read as `fill`, or as zero.
    ///
    /// Without a path it is kept compressed in memory.
    pub fn create(
        path: Option<&Path>,
        (dtype, shape): (DType, &[usize]),
        fill: Option<&Self>,
        settings: &Settings,
    ) -> Result<Self> {
        Self::create_in_order(path, (dtype, ByteOrder::NATIVE), shape, fill, settings)
    }

    /// As [`Array::create`], for an array that reads in this byte order.
    #[doc(hidden)]
    pub fn create_in_order(
        path: Option<&Path>,
        dtype: (DType, ByteOrder),
        shape: &[usize],
        fill: Option<&Self>,
        settings: &Settings,
    ) -> Result<Self> {
        let fill = fill.map(Self::dense).transpose()?;
        nthdim_store::create(path, shape, dtype, fill.as_deref(), settings).map(Self::from)
    }

    /// Writes the array to `path`, and returns it as it is stored there.
    ///
    /// A stored or deferred array is streamed. A stored one keeps its dims, attributes and packing.
    pub fn save(&self, path: impl AsRef<Path>, settings: &Settings) -> Result<Self> {
        self.with_values(|values| nthdim_store::save(Some(path.as_ref()), values, settings))
            .map(Self::from)
    }

    /// As [`Array::save`], as the member `name` of `group`.
    pub fn save_in(&self, group: &Group, name: &str, settings: &Settings) -> Result<Self> {
        self.with_values(|values| group.save(name, values, settings)).map(Self::from)
    }

    /// As [`Array::save`], to a store in memory.
    pub fn save_in_memory(&self, settings: &Settings) -> Result<Self> {
        self.with_values(|values| nthdim_store::save(None, values, settings)).map(Self::from)
    }

    /// A read-only stored array that asks `source` for each part when it is read.
    pub fn wrap(source: impl Source + 'static) -> Result<Self> {
        named("wrap", || Stored::wrap(source)).map(Self::from)
    }

    /// Its dims, attributes and layout, if it is stored.
    #[inline]
    pub fn as_stored(&self) -> Option<&Stored> {
        match &self.state {
            State::Stored(stored) => Some(stored),
            _ => None,
        }
    }

    fn with_values<R>(&self, consume: impl FnOnce(Values<'_>) -> Result<R>) -> Result<R> {
        let consume = |values: Values<'_>| within_budget(|| consume(values));
        match &self.state {
            State::Stored(stored) => consume(Values::Stored(stored, stream_stored)),
            State::Deferred(deferred) if !graph::is_tracing() => {
                let (value, options) = (deferred.value(), graph::options_for(&[self]));
                graph::check_untraced(std::slice::from_ref(&value))?;
                consume(Values::Pending(&Pending(
                    value,
                    options.unwrap_or_default().or(&Options::defaults()),
                )))
            }
            _ => consume(Values::Memory(&*self.dense()?)),
        }
    }

    fn edit<R>(&self, name: &str, change: impl FnOnce(&Stored) -> Result<R>) -> Result<R> {
        let stored = self.as_stored().ok_or_else(|| error!(Type, "it needs a stored array"));
        named(name, || within_budget(|| change(stored?)))
    }

    /// Gives a stored array another shape, and returns it.
    ///
    /// An axis gains cells of the fill value, or loses cells, at `start` or else at its end.
    pub fn resize(&self, shape: &[usize], start: Option<&[usize]>) -> Result<Shape> {
        self.edit("resize", |stored| stored.resize(shape, start))
    }

    /// Adds `values` to the end of `axis` of a stored array, and returns the new shape.
    pub fn append(&self, values: &Self, axis: isize) -> Result<Shape> {
        self.edit("append", |stored| values.with_values(|values| stored.insert(None, values, axis)))
    }

    /// Inserts `values` before `index` on `axis` of a stored array, and returns the new shape.
    pub fn insert(&self, index: isize, values: &Self, axis: isize) -> Result<Shape> {
        self.edit("insert", |stored| {
            values.with_values(|values| stored.insert(Some(index), values, axis))
        })
    }

    /// Deletes `start..stop` (to the end, for `None`) from `axis` of a stored array, and returns the
    /// new shape.
    pub fn delete(&self, start: isize, stop: Option<isize>, axis: isize) -> Result<Shape> {
        self.edit("delete", |stored| stored.delete(start, stop, axis))
    }

    /// Makes what this thread does to the array's store, until the result is committed, one commit.
    pub fn transaction(&self) -> Result<Transaction> {
        self.edit("transaction", Stored::transaction)
    }
}
