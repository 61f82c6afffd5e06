//! A run's changes of expert, against the stream's true boundaries.

use std::path::Path;

use serde::Serialize;
use tfcl_core::{Event, Result};
use tfcl_data::Segment;

use super::TestStreams;
use crate::config::Expansion;
use crate::run::{EVENTS, Journal, read_events};
use crate::text::print_diagnostic;

/// How well the trigger found the boundaries. One is found by the first expansion or return that lies within half of
/// the shorter segment beside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Shifts {
    /// The places where the domain changes.
    pub boundaries: usize,
    /// Those that were not found.
    pub missed: usize,
    /// The expansions and returns that found none.
    #[serde(rename = "false")]
    pub false_alarms: usize,
}

impl Shifts {
    pub(super) fn of_run(folder: &Path, journal: &Journal, streams: &TestStreams) -> Result<Option<Self>> {
        let ([leg], [stream]) = (&journal.legs[..], &streams.scenarios[..]) else { return Ok(None) };
        // A run of format 1 did not record where its damaged files were.
        let has_positions = streams.is_single_unchanged_leg && leg.skipped_positions.len() as u64 == journal.skipped;
        if journal.config.expansion == Expansion::Never || !has_positions {
            return Ok(None);
        }
        // Events count images, and segments count items.
        let convert_segment = |Segment { domain, range }: &Segment| Segment {
            domain: *domain,
            range: leg.count_images_before(range.start)..leg.count_images_before(range.end),
        };
        let segments = stream.segments().iter().map(convert_segment).filter(|segment| !segment.range.is_empty());
        let mut switches = Vec::new();
        let is_complete = read_events(folder, journal, |event| {
            if let Event::Expanded { at, .. } | Event::Returned { at, .. } = event {
                switches.push(at);
            }
        })?;
        if !is_complete {
            let path = folder.join(EVENTS);
            print_diagnostic(format!("warning: {} is missing or damaged, so `shifts` is absent", path.display()));
        }
        Ok(is_complete.then(|| Self::count(&switches, &Vec::from_iter(segments))))
    }

    fn count(switches: &[u64], segments: &[Segment]) -> Self {
        let near = segments.windows(2).filter(|pair| pair[0].domain != pair[1].domain).map(|pair| {
            let boundary = pair[1].range.start;
            let reach = (boundary - pair[0].range.start).min(pair[1].range.end - boundary) / 2;
            boundary - reach..boundary + reach.max(1)
        });
        let (boundaries, found) =
            (near.clone().count(), near.filter(|near| switches.iter().any(|at| near.contains(at))));
        let found = found.count();
        Self { boundaries, missed: boundaries - found, false_alarms: switches.len() - found }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_boundary_takes_one_switch() {
        let segments = [(0, 0..100), (1, 100..200), (1, 200..300), (2, 300..340), (0, 340..500)];
        let segments = segments.map(|(domain, range)| Segment { domain, range });
        // 95 and 110 are both near 100, 200 is no boundary, 270 is too far from 300, and 345 finds 340.
        let counted = Shifts::count(&[95, 110, 200, 270, 345], &segments);
        assert_eq!(counted, Shifts { boundaries: 3, missed: 1, false_alarms: 3 });
    }
}
