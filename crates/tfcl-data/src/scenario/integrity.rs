//! A check, when a stream is opened, that its files can be decoded.

use std::collections::BTreeSet;

use tfcl_core::{Error, Result};

use super::Scenario;
use crate::canvas::Canvas;
use crate::source::{Source, iter_spread_indices};

/// A source passes as soon as this many more of its sampled images are decodable than not.
const PASSING_MARGIN: usize = 8;
/// The most images of one source that are decoded.
const MAX_SAMPLE_SIZE: usize = 256;

impl Scenario {
    /// Decodes a sample of each of the user's sources, so that an ambiguous value range fails before any training.
    ///
    /// It is an error if every training source is mostly undecodable. Beside a good source, a damaged one is skipped.
    pub(super) fn check_integrity(&self) -> Result<()> {
        let training_sources: BTreeSet<_> = self.holdings.iter().map(|holdings| holdings.source).collect();
        let (mut canvas, mut failures) = (Canvas::new(self.shape()), Vec::new());
        for (index, source) in self.list.sources.iter().enumerate().filter(|&(index, _)| !self.named[index]) {
            let failure = find_majority_damage(source.as_ref(), &mut canvas)?;
            failures.extend(failure.filter(|_| training_sources.contains(&index)));
        }
        match failures.first() {
            Some(problem) if failures.len() == training_sources.len() => Err(Error::file(self.canonical(), problem)),
            _ => Ok(()),
        }
    }
}

/// Describes the damage if most of a sample of `source` is undecodable.
fn find_majority_damage(source: &dyn Source, canvas: &mut Canvas) -> Result<Option<String>> {
    let (mut decoded_count, mut skipped) = (0, Vec::new());
    for index in iter_spread_indices(source.len()).take(MAX_SAMPLE_SIZE) {
        match source.draw(index, canvas)? {
            Some(file) => skipped.push(file),
            None => decoded_count += canvas.take()?.len(),
        }
        if decoded_count >= skipped.len() + PASSING_MARGIN {
            break;
        }
    }
    let (damaged_count, sample_size) = (skipped.len(), skipped.len() + decoded_count);
    Ok(skipped.first().filter(|_| damaged_count > decoded_count).map(|example| {
        let (path, reason) = (example.path.display(), &example.reason);
        format!("is mostly undecodable: {damaged_count} of {sample_size} sampled images are damaged, such as {path}: {reason}")
    }))
}
