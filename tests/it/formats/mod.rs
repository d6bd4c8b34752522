//! Templates, reasoning markers and constraints.
