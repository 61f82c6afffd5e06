//! The one error type of the workspace.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use crate::text::format_path;

/// A result whose error is tfcl's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. Each message names the setting, file or value at fault.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is unknown or out of range.
    #[error("setting `{key}`: {problem}")]
    Setting {
        /// The setting's name.
        key: String,
        /// What is wrong with it.
        problem: String,
    },
    /// The operating system refused to read or write a file.
    #[error("{}: {source}", format_path(path))]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// The system's reason.
        source: std::io::Error,
    },
    /// A file is missing, damaged, foreign or past a limit.
    #[error("{}: {problem}", format_path(path))]
    File {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// An argument has the wrong size, shape or content.
    #[error("{0}")]
    Input(String),
    /// Saved state lacks an entry, or holds one of the wrong kind.
    #[error("saved entry `{key}` {problem}")]
    State {
        /// The entry's name.
        key: String,
        /// What is wrong with it.
        problem: String,
    },
    /// Training produced a loss that is not a finite number.
    #[error("training diverged: the {loss} loss of {model} is {value} after {images} images")]
    Diverged {
        /// Which model was training.
        model: String,
        /// Which of its losses.
        loss: String,
        /// The loss.
        value: f32,
        /// How many images had been learned.
        images: u64,
    },
    /// A model's weights or output, as named, hold values that are not finite.
    #[error("training diverged: a model has {0} that are not numbers")]
    NotFinite(&'static str),
    /// The stop flag of [`run_cancellable`](crate::cancellation::run_cancellable) was set.
    #[error("the operation was cancelled; run it again to continue")]
    Cancelled,
    /// A tensor library, or a part of your own, failed.
    #[error(transparent)]
    Backend(#[from] Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// An [`Error::Setting`].
    pub fn setting(key: impl Into<String>, problem: impl Display) -> Self {
        Self::Setting { key: key.into(), problem: problem.to_string() }
    }

    /// An [`Error::File`].
    pub fn file(path: impl AsRef<Path>, problem: impl Display) -> Self {
        Self::File { path: path.as_ref().to_owned(), problem: problem.to_string() }
    }

    /// An [`Error::Input`].
    pub fn input(problem: impl Display) -> Self {
        Self::Input(problem.to_string())
    }

    /// An [`Error::State`].
    pub fn state(key: impl Into<String>, problem: impl Display) -> Self {
        Self::State { key: key.into(), problem: problem.to_string() }
    }

    /// For `map_err`: attaches `path` to an I/O error.
    pub fn io(path: impl AsRef<Path>) -> impl FnOnce(std::io::Error) -> Self {
        move |source| Self::Io { path: path.as_ref().to_owned(), source }
    }
}

#[cfg(feature = "candle")]
impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        Self::Backend(Box::new(error))
    }
}
