//! Tests of the public API. Files come from the tests themselves or from the scripts in `fixtures`.

mod arrays;
#[cfg(feature = "candle-datasets")]
mod candle;
mod classes;
mod containers;
mod descriptions;
mod failures;
mod folders;
mod formats;
mod output;
mod ranges;
mod sets;
mod streams;
mod support;
mod tracking;
