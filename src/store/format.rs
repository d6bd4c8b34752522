//! The version of the database's schema.

/// The database's `user_version`, as this build writes it.
pub const FORMAT: i64 = 2;
