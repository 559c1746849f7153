//! Dtypes, layouts, buffers, threads and the table of operations behind nthdim.
