//! The features of the images that are still under suspicion.

use ndarray::ArrayView2;
use tfcl_core::{Result, State};

use super::WIDTH;
use crate::saved::{Saved, ensure};

/// A picture that repeats more often than this is frozen or blank, and says nothing more about the stream.
const MOST_REPEATS: usize = 100;

/// Rows of features, oldest first, each with its stream position.
#[derive(Clone, Default)]
pub(super) struct Pending {
    values: Vec<f32>,
    positions: Vec<u64>,
    /// How often the newest row has repeated.
    repeats: usize,
}

impl Pending {
    pub(super) fn push(&mut self, rows: ArrayView2<f32>, at: u64) {
        for (row, position) in rows.rows().into_iter().zip(at..) {
            let newest = self.values.last_chunk::<WIDTH>();
            self.repeats = if newest.is_some_and(|newest| row.iter().eq(newest)) { self.repeats + 1 } else { 0 };
            if self.repeats < MOST_REPEATS {
                self.values.extend(row);
                self.positions.push(position);
            }
        }
    }

    pub(super) fn positions(&self) -> &[u64] {
        &self.positions
    }

    pub(super) fn len(&self) -> usize {
        self.positions.len()
    }

    pub(super) fn rows(&self, range: std::ops::Range<usize>) -> ArrayView2<'_, f32> {
        ndarray::aview2(&self.values.as_chunks::<WIDTH>().0[range])
    }

    pub(super) fn drop_oldest(&mut self, count: usize) {
        self.values.drain(..count * WIDTH);
        self.positions.drain(..count);
    }
}

impl Saved for Pending {
    fn save(&self) -> Result<State> {
        let state = State::new().with_f32("rows", &[self.len(), WIDTH], &self.values);
        state.with_value("positions", &self.positions)?.with_value("repeats", &self.repeats)
    }

    fn load(state: &State) -> Result<Self> {
        let (values, positions): (_, Vec<u64>) = (state.f32("rows")?.1, state.value("positions")?);
        ensure("rows", values.len() == positions.len() * WIDTH)?;
        Ok(Self { values, positions, repeats: state.value("repeats")? })
    }
}
