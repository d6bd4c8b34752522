//! Paths and layered settings.
