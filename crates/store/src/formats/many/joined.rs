//! Reading a variable that goes on through many files.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use nthdim_core::index::{Pick, Picks};
use nthdim_core::{ByteOrder, DType, Dense, Error, Region, Result, parallel};
use nthdim_cpu::cast;
use serde::{Deserialize, Serialize};

use super::Along;
use super::survey::Found;
use crate::array::group::open_place;
use crate::array::stamp::digest;
use crate::backend::hold;
use crate::cf::Encoding;
use crate::formats::backend::place_of_joined;
use crate::formats::input::{changed, check_version};
use crate::formats::variable::{Variable, geometry};
use crate::formats::{Catalog, Elements, Entry, Labels, guarded, open_catalog, read};
use crate::zarr::chunks::JoinedOutput;
use crate::zarr::meta::{Cell, Meta};
use crate::{Access, Member, Points, ReadCost, StorageOptions, Subset, Times, json, label};

/// Looking at so many files takes about a millisecond on a local disk.
const FILES_PER_TASK: usize = 256;
/// Converting holds the stored numbers, their values in two dtypes, and the result.
const CONVERTING_COPIES: usize = 4;

/// How the numbers of each file become those of the whole.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Conversion {
    None,
    Cast,
    /// By the packing of that file.
    Decode,
    /// From its units of time to those in this JSON document.
    Recount(Vec<u8>),
}

impl Conversion {
    pub fn needs_meaning(&self) -> bool {
        matches!(self, Self::Decode | Self::Recount(_))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Part {
    pub path: PathBuf,
    pub version: u64,
    /// The position on the joined axis at which the next file begins.
    pub end: usize,
    /// A JSON document of the attributes that the conversion needs.
    pub meaning: Vec<u8>,
}

/// All that is known of a joined variable without opening a file.
#[derive(Clone, Serialize, Deserialize)]
struct Recipe {
    /// Its path in each file.
    name: String,
    along: Along,
    conversion: Conversion,
    parts: Vec<Part>,
    format: String,
    /// Those of the first file that has any.
    codecs: Vec<String>,
    decode_time: f64,
    scratch: usize,
    is_remote: bool,
}

pub struct Joined {
    /// As [`Variable::meta`].
    pub meta: Arc<Meta>,
    recipe: Recipe,
    /// The variable in each file. A worker of a cluster opens only those that it reads.
    variables: Vec<OnceLock<Arc<Variable>>>,
    options: StorageOptions,
}

/// The elements of a read that lie in one file.
struct Piece {
    file: usize,
    view: Subset,
    /// The position on the read's joined axis at which it begins.
    first: usize,
}

impl Joined {
    pub(super) fn new(
        name: &str,
        along: Along,
        (dtype, shape): (DType, &[usize]),
        conversion: Conversion,
        parts: Vec<Part>,
        variables: Vec<Arc<Variable>>,
    ) -> Result<Self> {
        let costs = || variables.iter().map(|variable| variable.read_cost());
        let compressed = variables.iter().find(|variable| !variable.coding.codecs().is_empty());
        let model = compressed.unwrap_or(&variables[0]);
        let mut chunk = model.meta.chunk.clone();
        if along.is_new {
            chunk.insert(0, 1);
        } else {
            chunk[along.axis] = chunk[along.axis].min(model.meta.shape[along.axis]).max(1);
        }
        let fill = if conversion == Conversion::None { model.meta.fill } else { Cell::zero(dtype) };
        let recipe = Recipe {
            name: name.into(),
            along,
            conversion,
            parts,
            format: model.format.into(),
            codecs: model.coding.codecs().into(),
            decode_time: model.read_cost().decode_time,
            scratch: costs().map(|cost| cost.scratch).max().unwrap_or(0),
            is_remote: costs().any(|cost| cost.is_remote),
        };
        let variables = variables.into_iter().map(OnceLock::from).collect();
        Ok(Self {
            meta: geometry(shape, &chunk, fill)?,
            recipe,
            variables,
            options: StorageOptions::in_scope(),
        })
    }

    /// Such as `NetCDF-4, 24 files`.
    pub fn format(&self) -> String {
        let count = self.recipe.parts.len();
        format!("{}, {count} file{}", self.recipe.format, if count == 1 { "" } else { "s" })
    }

    /// None if no file is compressed.
    pub fn codecs(&self) -> &[String] {
        &self.recipe.codecs
    }

    pub fn read_cost(&self) -> ReadCost {
        let Recipe { decode_time, scratch, is_remote, .. } = self.recipe;
        let copies = if self.recipe.conversion == Conversion::None { 1 } else { CONVERTING_COPIES };
        ReadCost { element_bytes: self.meta.dtype.size(), decode_time, scratch, copies, is_remote }
    }

    pub fn stored_bytes(&self) -> Result<u64> {
        let of = |file| self.in_file(file, |variable| variable.index.stored_bytes());
        Ok(parallel::map(0..self.variables.len(), of)?.into_iter().sum())
    }

    fn file_at(&self, position: usize) -> usize {
        self.recipe.parts.partition_point(|part| part.end <= position)
    }

    /// As [`Elements::version`].
    pub fn version(&self, region: &Region) -> Result<u64> {
        let span = region[self.recipe.along.axis];
        let last = span.start + span.len.saturating_sub(1) * span.step;
        let parts = self
            .recipe
            .parts
            .get(self.file_at(span.start)..=self.file_at(last))
            .unwrap_or_default();
        let check = |part: &Part| {
            check_version(&part.path, part.version).map_err(|error| error.within(label(&part.path)))
        };
        parallel::for_each(parts.chunks(FILES_PER_TASK), |parts| parts.iter().try_for_each(check))?;
        Ok(digest(Vec::from_iter(parts.iter().map(|part| part.version))))
    }

    /// Runs `work` on the variable in a file, and names that file in an error.
    fn in_file<'a, R>(
        &'a self,
        file: usize,
        work: impl FnOnce(&'a Variable) -> Result<R>,
    ) -> Result<R> {
        let part = &self.recipe.parts[file];
        let variable = || {
            if let Some(variable) = self.variables[file].get() {
                return Ok(variable);
            }
            let (input, catalog) = self.options.scope(|| open_catalog(&part.path))?;
            if input.version != part.version {
                return Err(changed());
            }
            let found = guarded(|| Found::at(&*catalog, &self.recipe.name))?;
            Ok(self.variables[file].get_or_init(|| found.variable))
        };
        variable()
            .and_then(|variable| work(variable))
            .map_err(|error| error.within(label(&part.path)))
    }

    /// The axis of `view` that walks along the joined one, and its step.
    fn walk(&self, view: &Subset) -> Option<(usize, isize)> {
        let joined = self.recipe.along.axis;
        view.axes
            .iter()
            .enumerate()
            .find_map(|(axis, walk)| Some((axis, walk.filter(|walk| walk.0 == joined)?.1)))
    }

    /// Cuts `view`, which is not empty, where the files meet.
    fn pieces(&self, view: &Subset) -> Result<Vec<Piece>> {
        let Along { axis: joined, is_new } = self.recipe.along;
        let walk = self.walk(view);
        let (len, step) = walk.map_or((1, 1), |(axis, step)| (view.shape()[axis], step));
        let mut pieces = Vec::new();
        let mut first = 0;
        while first < len {
            let position = view.origin[joined].wrapping_add_signed(first as isize * step);
            let file = self.file_at(position);
            let start = file.checked_sub(1).map_or(0, |before| self.recipe.parts[before].end);
            let room = if step > 0 {
                self.recipe.parts[file].end - 1 - position
            } else {
                position - start
            };
            let count = (room / step.unsigned_abs() + 1).min(len - first);
            let mut piece = match walk {
                Some((axis, _)) => view.pick(&Picks::along(
                    axis,
                    Pick::Range { start: first, len: count, step: 1 },
                    view.shape(),
                ))?,
                None => view.clone(),
            };
            piece.origin[joined] -= start;
            if is_new {
                piece.origin.remove(0);
                for walk in &mut piece.axes {
                    *walk = walk.and_then(|(axis, step)| Some((axis.checked_sub(1)?, step)));
                }
            }
            pieces.push(Piece { file, view: piece, first });
            first += count;
        }
        Ok(pieces)
    }

    /// As [`Elements::read`].
    pub fn read(&self, view: &Subset, points: Option<&Points>, cache: usize) -> Result<Dense> {
        let shape = view.selected_shape(points);
        if shape.contains(&0) {
            return Dense::empty(self.meta.dtype, &shape);
        }
        let pieces = self.pieces(view)?;
        let (Some((axis, _)), [_, _, ..]) = (self.walk(view), &pieces[..]) else {
            return self.read_piece(&pieces[0], points, cache);
        };
        if points.is_none() && self.recipe.conversion == Conversion::None {
            let variables = parallel::map(&pieces, |piece| self.in_file(piece.file, Ok))?;
            let views = Vec::from_iter(
                variables
                    .iter()
                    .zip(&pieces)
                    .map(|(variable, piece)| (&*variable.meta, &piece.view)),
            );
            let name =
                |variable: &Variable, error: Error| error.within(label(&variable.input.path));
            return read::fill(JoinedOutput::new(&views, axis, &shape)?, &variables, cache, &name);
        }
        let result = Mutex::new(Dense::empty(self.meta.dtype, &shape)?);
        let put = |axis: usize, pick: Pick, values: &Dense| {
            let mut result = hold(&result);
            let part = Picks::along(axis, pick, &shape).apply(result.layout())?;
            nthdim_cpu::copy_into_part(&mut result, &part, values)
        };
        match points.filter(|points| points.along(axis).is_some()) {
            Some(points) => {
                parallel::for_each(split_points(points, axis, &pieces), |(piece, rows, points)| {
                    let values = self.read_piece(piece, Some(&points), cache)?;
                    rows.into_iter().enumerate().try_for_each(|(nth, row)| {
                        let one = Picks::along(0, Pick::At(nth), values.shape())
                            .apply(values.layout())?;
                        put(0, Pick::At(row), &values.with_layout(one)?)
                    })
                })?
            }
            None => parallel::for_each(&pieces, |piece| {
                // Points come first in the result, and take the place of their axes.
                let whole_before = |points: &Points| {
                    (0..axis).filter(|&before| points.along(before).is_none()).count()
                };
                let range =
                    Pick::Range { start: piece.first, len: piece.view.shape()[axis], step: 1 };
                put(
                    points.map_or(axis, |points| 1 + whole_before(points)),
                    range,
                    &self.read_piece(piece, points, cache)?,
                )
            })?,
        }
        Ok(result.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner))
    }

    fn read_piece(&self, piece: &Piece, points: Option<&Points>, cache: usize) -> Result<Dense> {
        let meaning = || json::parse(&self.recipe.parts[piece.file].meaning);
        self.in_file(piece.file, |variable| {
            let numbers = variable.read(&piece.view, points, cache)?;
            let values = match &self.recipe.conversion {
                Conversion::None | Conversion::Cast => numbers,
                Conversion::Decode => {
                    Encoding::new(numbers.dtype(), ByteOrder::NATIVE, &meaning()?)?
                        .decode(numbers)?
                }
                Conversion::Recount(clock) => Times::from_numbers(&numbers, &meaning()?)?
                    .to_numbers(self.meta.dtype, &json::parse(clock)?)?,
            };
            if values.dtype() == self.meta.dtype {
                Ok(values)
            } else {
                cast(&values, self.meta.dtype)
            }
        })
    }

    /// As [`Elements::descriptor`].
    pub fn descriptor(&self, shown: &Meta) -> JoinedDescriptor {
        JoinedDescriptor { document: json::document(&shown.document), recipe: self.recipe.clone() }
    }
}

/// For each piece that `points` reach along `axis`: their rows in the result, and those points.
fn split_points<'a>(
    points: &Points,
    axis: usize,
    pieces: &'a [Piece],
) -> Vec<(&'a Piece, Vec<usize>, Points)> {
    let mut rows = vec![Vec::new(); pieces.len()];
    for (row, &position) in points.along(axis).unwrap_or_default().iter().enumerate() {
        rows[pieces.partition_point(|piece| piece.first <= position) - 1].push(row);
    }
    let within = |(piece, rows): (&'a Piece, Vec<usize>)| {
        let along = |(each, all): &(usize, Vec<usize>)| {
            let first = if *each == axis { piece.first } else { 0 };
            (*each, rows.iter().map(|&row| all[row] - first).collect())
        };
        let points =
            Points { len: rows.len(), coordinates: points.coordinates.iter().map(along).collect() };
        (piece, rows, points)
    };
    pieces.iter().zip(rows).filter(|(_, rows)| !rows.is_empty()).map(within).collect()
}

/// A joined variable as plain data, for another process to open.
#[derive(Serialize, Deserialize)]
pub struct JoinedDescriptor {
    /// The array that it is shown as, in Zarr v3.
    document: Vec<u8>,
    recipe: Recipe,
}

/// A catalog that is one array.
struct Alone(Entry);

impl Catalog for Alone {
    fn entry(&self, path: &str) -> Result<Option<Entry>> {
        Ok(path.is_empty().then(|| self.0.clone()))
    }
}

impl JoinedDescriptor {
    /// The array, which goes by `name` in messages. No file is opened until it is read.
    pub fn open(&self, name: &Path, access: Access) -> Result<Member> {
        let meta = Arc::new(Meta::from_v3(json::parse(&self.document)?)?);
        let labels = Labels { dims: meta.dims.clone(), attrs: meta.attributes.clone() };
        let variables = self.recipe.parts.iter().map(|_| OnceLock::new()).collect();
        let options = StorageOptions::in_scope();
        let remote = self.recipe.is_remote.then(|| options.clone());
        let joined = Joined { meta, recipe: self.recipe.clone(), variables, options };
        let catalog = Alone(Entry::Array(labels, Elements::Joined(Arc::new(joined))));
        open_place(&place_of_joined(Arc::new(catalog), name.display().to_string(), remote), access)
    }
}
