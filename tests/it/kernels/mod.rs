//! nkeep's own CPU kernels, in a real graph.
