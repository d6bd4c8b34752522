//! Finding, downloading and importing models.
