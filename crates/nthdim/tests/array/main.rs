//! The array type and its borrowed views.

mod devices;
mod order;
mod tensors;
mod views;
