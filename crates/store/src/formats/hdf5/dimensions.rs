//! The names and lengths of a dataset's axes.
//!
//! A dimension is a dataset that is marked as a *scale*. A variable lists the addresses of its scales,
//! and a scale lists the variables that use it.

use hdf5_reader::group::Group;
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::dataspace::UNLIMITED;
use hdf5_reader::reference::resolve_object_reference;
use hdf5_reader::{Dataset, Datatype};
use nthdim_core::{Result, Shape};

use super::links::Link;
use super::{Hdf5, found, text_attribute, translated};
use crate::backend::hold;

/// A dimension, and its name in its group.
struct Scale {
    name: String,
    dataset: Dataset,
}

fn is_scale(dataset: &Dataset) -> bool {
    text_attribute(dataset, "CLASS").is_some_and(|class| class == "DIMENSION_SCALE")
}

/// The number by which NetCDF-4 knows a dimension.
fn netcdf_id(scale: &Dataset) -> Option<i32> {
    scale.attribute("_Netcdf4Dimid").ok()?.read_scalar().ok()
}

impl Hdf5 {
    /// The names and the lengths of the axes of `dataset`, which is in the last of `groups`.
    pub(super) fn axes(
        &self,
        groups: &[Group],
        dataset: &Dataset,
    ) -> Result<(Vec<Option<String>>, Shape)> {
        let labels = dataset.attribute("DIMENSION_LABELS").and_then(|labels| labels.read_strings());
        let labels = labels.unwrap_or_default();
        let mut scales = self.scales(groups, dataset)?.into_iter();
        let (mut dims, mut shape) = (Vec::new(), Shape::new());
        for (axis, &len) in dataset.shape().iter().enumerate() {
            let scale = scales.next().flatten();
            let can_grow =
                dataset.max_dims().is_some_and(|most| most.get(axis) == Some(&UNLIMITED));
            let len = match &scale {
                Some(scale) if can_grow && netcdf_id(&scale.dataset).is_some() => {
                    len.max(self.unlimited_length(&scale.dataset)?)
                }
                _ => len,
            };
            let label = labels.get(axis).filter(|label| !label.is_empty()).cloned();
            dims.push(scale.map(|scale| scale.name).or(label));
            shape.push(len as usize);
        }
        Ok((dims, shape))
    }

    /// The scale of each axis that has one.
    fn scales(&self, groups: &[Group], dataset: &Dataset) -> Result<Vec<Option<Scale>>> {
        if is_scale(dataset) {
            let own = self.scale_where(groups, |address| address == dataset.address(), |_| true)?;
            // A coordinate of several dimensions cannot list scales, and gives their numbers instead.
            let ids = dataset.attribute("_Netcdf4Coordinates").and_then(|ids| ids.read_1d::<i32>());
            let others = ids.unwrap_or_default().into_iter().skip(1).map(|id| {
                self.scale_where(
                    groups,
                    |_| true,
                    |scale| is_scale(scale) && netcdf_id(scale) == Some(id),
                )
            });
            return [Ok(own)].into_iter().chain(others).collect();
        }
        let Ok(list) = dataset.attribute("DIMENSION_LIST") else { return Ok(Vec::new()) };
        let offsets = self.file.superblock().offset_size;
        let scale = |reference: &[u8]| {
            let listed = dataset
                .resolve_vlen_reference_bytes(reference, offsets.into())
                .map_err(translated)?;
            match resolve_object_reference(&listed, offsets) {
                Ok(first) => self.scale_where(groups, |address| address == first, |_| true),
                Err(_) => Ok(None),
            }
        };
        list.raw_data.chunks_exact(dataset.vlen_reference_size()).map(scale).collect()
    }

    /// The nearest dataset in `groups` that passes both tests.
    fn scale_where(
        &self,
        groups: &[Group],
        is_at: impl Fn(u64) -> bool,
        is_wanted: impl Fn(&Dataset) -> bool,
    ) -> Result<Option<Scale>> {
        for group in groups.iter().rev() {
            for (name, link) in self.links(group.address())?.iter() {
                if matches!(link, Link::Hard(address) if is_at(*address))
                    && let Some(dataset) = found(group.dataset(name))?.filter(&is_wanted)
                {
                    return Ok(Some(Scale { name: name.clone(), dataset }));
                }
            }
        }
        Ok(None)
    }

    /// In NetCDF an unlimited dimension is as long as the longest variable along it, and the others
    /// read as if they were filled up.
    fn unlimited_length(&self, scale: &Dataset) -> Result<u64> {
        if let Some(&len) = hold(&self.lengths).get(&scale.address()) {
            return Ok(len);
        }
        let mut longest = scale.shape().first().copied().unwrap_or(0);
        if let Ok(users) = scale.attribute("REFERENCE_LIST")
            && let Datatype::Compound { size: size @ 1.., fields } = &users.datatype
            && let [object, axis] = &fields[..]
        {
            let offsets = self.file.superblock().offset_size;
            for user in users.raw_data.chunks_exact(*size as usize) {
                let address =
                    resolve_object_reference(&user[object.byte_offset as usize..], offsets);
                // The number is little-endian, and no rank needs a second byte.
                let axis = usize::from(user[axis.byte_offset as usize]);
                // Tools that copy or delete variables leave references that lead nowhere.
                let Ok(header) = address.and_then(|address| self.file.get_or_parse_header(address))
                else {
                    continue;
                };
                for message in &header.messages {
                    if let HdfMessage::Dataspace(space) = message {
                        longest = longest.max(space.dims.get(axis).copied().unwrap_or(0));
                    }
                }
            }
        }
        hold(&self.lengths).insert(scale.address(), longest);
        Ok(longest)
    }
}
