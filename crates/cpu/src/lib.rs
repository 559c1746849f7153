//! Runs nthdim's operations on strided memory, on all cores.
