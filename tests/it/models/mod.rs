//! Finding, downloading and importing models.

mod fixtures;
