//! The triggers, driven by the real learner on made-up domains.

mod auto;
mod criteria;
mod published;
mod resume;
mod shift;
mod world;
