//! Text with typed parts: what a user writes and sends.
