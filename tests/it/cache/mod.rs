//! The gateway's shared HTTP cache.

mod collapsing;
mod conformance;
mod freshness;
mod purging;
mod reloading;
mod rig;
mod sharing;
mod streaming;
mod validation;
