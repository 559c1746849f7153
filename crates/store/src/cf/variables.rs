//! Stored arrays as the variables of a dataset, which take values by their meaning.

use nthdim_core::{ByteOrder, DType, Dense, Result, bail, error};
use nthdim_cpu::{cast, to_byte_order};

use super::attributes::{self, IN_PACKED_UNITS, PACKING, TIME};
use super::{Conversion, Encoding, SEEN_AS, Times};
use crate::array::handle::Handle;
use crate::json::Object;
use crate::{Access, Destination, Group, Mode, Settings, Stored};

impl Stored {
    fn with_encoding<R>(&self, work: impl FnOnce(&Encoding) -> Result<R>) -> Result<R> {
        match self.reader()?.state() {
            Some(state) => work(&state.encoding).map_err(|error| error.within(self.label())),
            None => work(&Encoding::raw(self.dtype(), self.byte_order())),
        }
    }

    /// The attributes that turn its numbers into the values that it gives, as plain numbers.
    pub fn packing(&self) -> Result<Object> {
        let reader = self.reader()?;
        let Some(state) = reader.state() else { return Ok(Object::new()) };
        let mut packing = state.attributes().0;
        packing.shift_remove(SEEN_AS);
        attributes::spell_plainly(&mut packing, state.meta.dtype);
        Ok(packing)
    }

    /// Converts `values` to its dtype, as writing them would.
    pub fn convert(&self, values: &Dense) -> Result<Dense> {
        self.with_encoding(|encoding| encoding.convert(values))
    }

    /// What `values` would read as once they were written to it.
    pub fn round_trip(&self, values: &Dense) -> Result<Dense> {
        self.with_encoding(|encoding| {
            let numbers = encoding.encode(values)?;
            encoding.decode(cast(&*to_byte_order(&numbers, ByteOrder::NATIVE)?, encoding.stored)?)
        })
    }

    /// The values of its dtype that stand for `times`, on its own calendar and in its own units.
    pub fn values_of(&self, times: &Times) -> Result<Dense> {
        self.with_encoding(|encoding| encoding.values_of(times))
    }

    /// The dates or durations that it holds, on whichever calendar.
    pub fn times(&self) -> Result<Times> {
        let reader = self.reader()?.undecoded();
        let numbers = reader.read(reader.view())?;
        let state = reader.state().ok_or_else(|| error!(Type, "a wrapped array has no units"))?;
        state.encoding.times_of(numbers).map_err(|error| error.within(self.label()))
    }
}

impl Group {
    fn by_value(&self, name: &str, access: Access) -> Result<Stored> {
        let place = self.place.member(name)?;
        place.with_label(|| {
            let snapshot = place.store.snapshot(true)?;
            Ok(Handle::converting(place.clone(), &*snapshot, access, Conversion::ByValue)?.into())
        })
    }

    /// Opens the array `name` so that it takes values of `dtype` which `attributes` describe, and
    /// refuses any value that it would change. Fails if the two mean different things.
    pub fn open_for(&self, name: &str, dtype: DType, attributes: &Object) -> Result<Stored> {
        let numbers = self.by_value(name, self.access.raw())?;
        let are_times = Times::are_meant(dtype, attributes);
        let takes_numbers = numbers.with_encoding(|held| {
            if are_times {
                return Ok(held.counts_times());
            }
            if Times::are_meant(held.stored, &held.description) {
                bail!(Value, "it holds times, and these are {dtype}");
            }
            if let (Some(held), Some(given)) =
                (held.description.get("units"), attributes.get("units"))
                && held != given
            {
                bail!(Value, "its units are {held}, and these values are in {given}");
            }
            let packing = |stored, attributes| {
                Encoding::new(stored, ByteOrder::NATIVE, &attributes::only(attributes, &PACKING))
            };
            let are_packed = packing(dtype, attributes)?.is_packed();
            let own = packing(held.stored, &held.description)?;
            if are_packed && !packing(held.stored, attributes)?.agrees_with(&own) {
                bail!(
                    Value,
                    "the attributes of these values say that they are packed in another way"
                );
            }
            Ok(are_packed)
        })?;
        if takes_numbers { Ok(numbers) } else { self.by_value(name, self.access) }
    }

    /// Rewrites in finer units each of these members whose own cannot express its new times.
    pub fn refine_units(&self, additions: &[(&str, &Times)]) -> Result<()> {
        for &(name, times) in additions {
            let numbers = self.by_value(name, self.access.raw())?;
            let counts_times = numbers.with_encoding(|encoding| Ok(encoding.counts_times()))?;
            if counts_times && numbers.values_of(times).is_err() {
                self.recount(name, additions)?;
            }
        }
        Ok(())
    }

    /// `name` with its bounds, or with the coordinate that it bounds, which comes first.
    fn sharing_units(&self, name: &str) -> Result<Vec<String>> {
        for owner in self.names()? {
            let attributes = self.by_value(&owner, self.access.raw()).and_then(|x| x.attrs());
            if let Some(bounds) =
                attributes.unwrap_or_default().get("bounds").and_then(|b| b.as_str())
                && (owner == name || bounds == name)
                && self.contains(bounds)?
            {
                return Ok(vec![owner, bounds.into()]);
            }
        }
        Ok(vec![name.into()])
    }

    fn recount(&self, name: &str, additions: &[(&str, &Times)]) -> Result<()> {
        let names = self.sharing_units(name)?;
        let arrays = names.iter().map(|name| self.by_value(name, self.access.raw()));
        let arrays = arrays.collect::<Result<Vec<_>>>()?;
        let held = arrays.iter().map(Stored::times).collect::<Result<Vec<_>>>()?;
        let mut all = Vec::from_iter(&held);
        for &(name, times) in additions.iter().filter(|each| names.iter().any(|n| n == each.0)) {
            times.check_alike(&held[0]).map_err(|error| error.within(name))?;
            all.push(times);
        }
        let mut clock = attributes::only(&arrays[0].attrs()?, &TIME);
        Times::refine(&mut clock, &all)?;

        let outdated = [&PACKING[..], &IN_PACKED_UNITS, &["actual_range", SEEN_AS]].concat();
        for ((name, array), times) in names.iter().zip(&arrays).zip(&held) {
            let mut attributes = array.attrs()?;
            attributes.retain(|name, _| !outdated.contains(&name.as_str()));
            attributes.extend(clock.clone());
            let numbers = times.to_numbers(DType::I64, &attributes)?;
            let settings = Settings {
                mode: Mode::Replace,
                dims: Some(array.dims()?),
                attrs: Some(attributes),
                ..Settings::default()
            };
            Destination::Member(self, name).save(&numbers, &settings)?;
        }
        Ok(())
    }
}
