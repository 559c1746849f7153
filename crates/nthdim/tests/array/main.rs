//! The array type and its borrowed views.

mod devices;
mod order;
mod sources;
mod streams;
mod tensors;
mod views;
