//! What a name in a stream stands for.

use std::path::{Path, PathBuf};

use tfcl_core::{Error, Result};

use crate::sets::{NamedSet, SETS};
use crate::spec::BENCHMARKS;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Origin {
    Named(NamedSet),
    /// The absolute path of a file or folder that exists.
    Path(PathBuf),
}

impl Origin {
    /// Takes `name` as a data set, else as a path from `base`, else as a path in the data directory.
    pub fn resolve(name: &str, base: &Path, data: &Path) -> Result<Self> {
        if let Some(set) = SETS.iter().find(|set| set.name == name) {
            return Ok(Self::Named(*set));
        }
        if name.is_empty() {
            return Err(Error::input("the stream has an empty name in it"));
        }
        let first = match name.strip_prefix("~/").zip(dirs::home_dir()) {
            // Shells leave the tilde after a comma alone, and no shell sees the one in a description.
            Some((rest, home)) => home.join(rest),
            None => base.join(name),
        };
        match [first.clone(), data.join(name)].into_iter().find(|path| path.exists()) {
            Some(path) => std::path::absolute(&path).map(|path| Self::Path(tidy(&path))).map_err(Error::io(path)),
            None => {
                let (sets, streams) = (SETS.map(|set| set.name).join(", "), BENCHMARKS.map(|known| known.0).join(", "));
                let problem = format!(
                    "no such file or folder, here or in {}, and not a data set ({sets}) or a benchmark ({streams})",
                    data.display()
                );
                Err(Error::file(first, problem))
            }
        }
    }

    /// The path, if this is a file with that name ending.
    pub fn file(&self, extension: &str) -> Option<&Path> {
        let Self::Path(path) = self else { return None };
        (path.extension()?.eq_ignore_ascii_case(extension) && !path.is_dir()).then_some(path)
    }

    /// Whether this is a `.npy` or an `.npz` file.
    pub fn is_array(&self) -> bool {
        self.file("npy").or(self.file("npz")).is_some()
    }

    /// A name for people to read.
    pub fn short_name(&self) -> String {
        match self {
            Self::Named(set) => set.name.into(),
            Self::Path(path) => path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into(),
        }
    }

    /// A name that resolves to this from anywhere.
    pub fn full_name(&self) -> Result<String> {
        match self {
            Self::Named(set) => Ok(set.name.into()),
            Self::Path(path) => Ok(path.to_str().ok_or_else(|| Error::file(path, "the path is not UTF-8"))?.into()),
        }
    }
}

/// One spelling for each path. A link in the last place keeps its name, which tells its kind and names its domain.
fn tidy(path: &Path) -> PathBuf {
    let resolved = match path.parent().zip(path.file_name()) {
        Some((parent, name)) => parent.canonicalize().map(|parent| parent.join(name)),
        None => path.canonicalize(),
    };
    resolved.unwrap_or_else(|_| path.into())
}
