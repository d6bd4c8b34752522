//! Attaching files, folders and pages.
