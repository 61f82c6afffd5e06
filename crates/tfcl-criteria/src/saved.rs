//! Putting a trigger's pieces into a [`State`].

use ndarray::{Array2, ArrayView2};
use tfcl_core::{Error, Result, State};

/// A value that can be stored and made again, bit for bit.
pub(crate) trait Saved: Sized {
    fn save(&self) -> Result<State>;

    fn load(state: &State) -> Result<Self>;
}

impl<T: Saved> Saved for Option<T> {
    fn save(&self) -> Result<State> {
        self.as_ref().map_or_else(|| Ok(State::new()), T::save)
    }

    fn load(state: &State) -> Result<Self> {
        (!state.is_empty()).then(|| T::load(state)).transpose()
    }
}

pub(crate) fn with_rows(state: State, key: &str, rows: ArrayView2<f32>) -> State {
    state.with_f32(key, rows.shape(), &rows.iter().copied().collect::<Vec<_>>())
}

pub(crate) fn rows(state: &State, key: &str) -> Result<Array2<f32>> {
    match state.f32(key)? {
        (&[count, width], values) => Array2::from_shape_vec((count, width), values).map_err(|e| Error::state(key, e)),
        (dims, _) => Err(Error::state(key, format!("has shape {dims:?}, not that of a matrix"))),
    }
}

/// Refuses the entry `key` unless it `fits` the others.
pub(crate) fn ensure(key: &str, fits: bool) -> Result<()> {
    if fits { Ok(()) } else { Err(Error::state(key, "has a size that does not fit this trigger")) }
}

/// Adds `value` to `state`, unless it is the default.
pub(crate) fn with_unless_default<T>(state: State, key: &str, value: &T) -> Result<State>
where
    T: Default + PartialEq + serde::Serialize,
{
    if *value == T::default() { Ok(state) } else { state.with_value(key, value) }
}

/// Reads what [`with_unless_default`] added.
pub(crate) fn read_or_default<T: Default + serde::de::DeserializeOwned>(state: &State, key: &str) -> Result<T> {
    if state.contains(key) { state.value(key) } else { Ok(T::default()) }
}
