//! Recall, summaries and excerpts.
