//! The controller that both front ends drive.
