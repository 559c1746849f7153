//! Layouts and arrays as plain data, for work that is sent to other processes.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{ByteOrder, DType, Dense, Layout, Shape, Strides};

impl Serialize for Layout {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.shape(), self.strides(), self.offset()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Layout {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (shape, strides, offset) = <(Shape, Strides, usize)>::deserialize(deserializer)?;
        Self::new(&shape, &strides, offset).map_err(de::Error::custom)
    }
}

/// Bytes that are written at once, not as a sequence of numbers.
struct Bytes<'a>(&'a [u8]);

impl Serialize for Bytes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

/// An array goes with all the bytes from its lowest element to its highest.
impl Serialize for Dense {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (span, size) = (self.layout.span(), self.dtype().size());
        let bytes = Bytes(&self.cells()[span.start * size..span.end * size]);
        (self.dtype(), self.byte_order(), self.shape(), self.layout.strides(), bytes)
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Dense {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (dtype, order, shape, strides, bytes) =
            <(DType, ByteOrder, Shape, Strides, &[u8])>::deserialize(deserializer)?;
        let rebuild = || {
            let mut dense = Self::empty(dtype, &[bytes.len() / dtype.size()])?;
            let cells = dense.cells_mut::<u8>()?;
            cells.copy_from_slice(&bytes[..cells.len()]);
            dense.with_byte_order(order).with_layout(Layout::spanning(&shape, &strides)?)
        };
        rebuild().map_err(de::Error::custom)
    }
}
