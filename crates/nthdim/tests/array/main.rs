//! The array type and its borrowed views.

mod tensors;
mod views;
