//! Vectorised sort, selection and search over slices.
