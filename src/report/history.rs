//! A run's event log, boiled down to a size that does not grow with the stream.

use std::collections::BTreeMap;
use std::path::Path;

use tfcl_core::{Event, ExpertId, Result};

use super::chart::{Chart, Series};
use crate::run::{Journal, read_events};

/// The most changes of the mixture that are listed and marked.
const MOST_CHANGES: usize = 500;

pub struct History {
    /// Whether the log holds every event. If not, `learned` and `experts` are wrong.
    pub is_complete: bool,
    pub learned: u64,
    /// The images that each remaining expert has seen.
    pub experts: BTreeMap<ExpertId, u64>,
    pub changes: Vec<Event>,
    length: u64,
    score: Series,
    threshold: Series,
    losses: BTreeMap<String, Series>,
}

impl History {
    pub fn read(folder: &Path, journal: &Journal) -> Result<Self> {
        let length = journal.legs.iter().map(|leg| leg.position).sum();
        let (score, threshold) = (Series::peaks(length), Series::means(length));
        let mut history = Self {
            is_complete: false,
            learned: 0,
            experts: BTreeMap::new(),
            changes: Vec::new(),
            length,
            score,
            threshold,
            losses: BTreeMap::new(),
        };
        history.is_complete = read_events(folder, journal, |event| history.take(event))?;
        Ok(history)
    }

    fn take(&mut self, event: Event) {
        match &event {
            Event::Scored { arrived, score } => {
                self.score.add(*arrived, score.value);
                self.threshold.add(*arrived, score.threshold);
            }
            Event::Trained { at, expert, losses, student_losses } => {
                *self.experts.entry(*expert).or_default() +=
                    at.saturating_sub(std::mem::replace(&mut self.learned, *at));
                for (model, losses) in [("Expert", losses), ("Student", student_losses)] {
                    for (name, &loss) in losses {
                        let series =
                            self.losses.entry(format!("{model}: {name}")).or_insert_with(|| Series::means(self.length));
                        series.add(*at, loss.into());
                    }
                }
            }
            Event::Discarded { expert, .. } => _ = self.experts.remove(expert),
            Event::Merged { into, from, .. } => {
                let seen = self.experts.remove(from).unwrap_or(0);
                *self.experts.entry(*into).or_default() += seen;
            }
            _ => {}
        }
        if event.changes_mixture() && self.changes.len() < MOST_CHANGES {
            self.changes.push(event);
        }
    }

    fn marks(&self) -> impl Iterator<Item = (u64, String)> {
        self.changes.iter().filter_map(|event| match event {
            Event::Expanded { at, expert, .. } => Some((*at, format!("+{expert}"))),
            Event::Returned { at, expert, .. } => Some((*at, format!("→{expert}"))),
            _ => None,
        })
    }

    pub fn score_chart(&self) -> Option<Chart> {
        Chart::new("Shift score", [960.0, 240.0], &[&self.score, &self.threshold], self.marks())
    }

    pub fn loss_charts(&self) -> Vec<Chart> {
        self.losses
            .iter()
            .filter_map(|(title, series)| Chart::new(title, [470.0, 170.0], &[series], self.marks()))
            .collect()
    }
}
