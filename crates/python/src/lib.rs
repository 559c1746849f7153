//! Python bindings for nthdim.
