//! Range checks for settings.

use std::fmt::Display;
use std::ops::RangeInclusive;

use crate::{Error, Result};

/// Refuses a `value` outside `range`, NaN included, naming the setting `key`.
pub fn within<T: PartialOrd + Display>(key: &str, value: T, range: RangeInclusive<T>) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(Error::setting(key, format!("must be from {} to {}, not {value}", range.start(), range.end())))
}
