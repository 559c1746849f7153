//! N-dimensional arrays with the fastest exact order statistics.
