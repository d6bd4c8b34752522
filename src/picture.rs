//! Decoding image files.
