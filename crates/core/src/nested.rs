//! Nested Rust arrays as N-dimensional ones.

use crate::{Element, Shape};

/// An element, or arrays of elements nested to any depth.
pub trait Nested: Sized {
    /// The type at the bottom.
    type Element: Element;

    /// The length of each level.
    fn shape() -> Shape;

    /// The elements of these items, in order.
    fn flatten(items: &[Self]) -> &[Self::Element];
}

impl<T: Element> Nested for T {
    type Element = T;

    fn shape() -> Shape {
        Shape::new()
    }

    fn flatten(items: &[T]) -> &[T] {
        items
    }
}

impl<T: Nested, const N: usize> Nested for [T; N] {
    type Element = T::Element;

    fn shape() -> Shape {
        std::iter::once(N).chain(T::shape()).collect()
    }

    fn flatten(items: &[Self]) -> &[T::Element] {
        T::flatten(items.as_flattened())
    }
}
