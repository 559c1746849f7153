//! Pcodec, a compressor for sequences of numbers.

use bytemuck::Pod;
use nthdim_core::Result;
use pco::data_types::{Number, NumberType};
use pco::match_number_enum;
use pco::standalone::{FileDecompressor, simple_decompress_into};

use super::damaged;
use super::step::Decoder;
use crate::scratch::Scratch;

/// It needs no settings, because the bytes name the type of their numbers.
pub struct Pcodec;

impl Decoder for Pcodec {
    fn decode(&self, bytes: &[u8], limit: usize) -> Result<Scratch> {
        let (file, rest) = FileDecompressor::new(bytes).map_err(damaged)?;
        match file.peek_number_type_or_termination(rest).map_err(damaged)? {
            Some(number_type) => match_number_enum!(number_type, NumberType<T> => {
                decode::<T>(bytes, limit)
            }),
            None => Scratch::new(0),
        }
    }
}

fn decode<T: Number + Pod>(bytes: &[u8], limit: usize) -> Result<Scratch> {
    let mut target = Scratch::new(limit - limit % size_of::<T>())?;
    let progress = simple_decompress_into::<T>(bytes, bytemuck::cast_slice_mut(&mut target))
        .map_err(damaged)?;
    if !progress.finished {
        return Err(damaged(format_args!("it decodes to more than {limit} bytes")));
    }
    target.truncate(progress.n_processed * size_of::<T>());
    Ok(target)
}
