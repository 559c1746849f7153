//! The array type and its borrowed views.

mod order;
mod tensors;
mod views;
