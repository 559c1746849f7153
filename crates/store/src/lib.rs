//! Zarr and .npy storage for nthdim.
