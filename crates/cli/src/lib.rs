//! The nthdim command.
