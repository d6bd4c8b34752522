//! `nkeep serve`, through HTTP.
