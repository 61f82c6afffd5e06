//! Selecting one array of an `.npz` file.

use std::path::Path;

use tfcl_core::{Error, Result};

use super::array::{Array, read_type_and_shape};
use crate::archive::zip::Zip;
use crate::storage::{ReadError, Region, Spool};

/// An open `.npz` file.
pub(super) struct Npz<'a> {
    path: &'a Path,
    zip: Zip,
    members: Vec<Member>,
}

struct Member {
    name: String,
    /// Empty unless it is an array of plain numbers.
    dims: Vec<usize>,
    description: String,
}

impl<'a> Npz<'a> {
    pub fn open(path: &'a Path, file: Region) -> Result<Self> {
        let zip = Zip::open(file).map_err(|error| error.into_error(path))?;
        let describe_member = |(index, name): (usize, Vec<u8>)| {
            let name = String::from_utf8_lossy(name.strip_suffix(b".npy").unwrap_or(&name)).into_owned();
            let (dims, description) = match zip.read_member(index, |reader| read_type_and_shape(reader)) {
                Ok((sample_type, dims)) => (dims.clone(), format!("`{name}` ({sample_type} {dims:?})")),
                Err(ReadError::Damaged(_)) => (Vec::new(), format!("`{name}` (not plain numbers)")),
                Err(error) => return Err(error.into_error(path.join(name))),
            };
            Ok(Member { name, dims, description })
        };
        let members = zip.list_raw_names().into_iter().enumerate().map(describe_member).collect::<Result<_>>()?;
        Ok(Self { path, zip, members })
    }

    /// Returns the name of the only array that can hold images. `key` is the setting that would select one.
    pub fn find_images(&self, key: &str) -> Result<&str> {
        let select = |is_candidate: fn(&[usize]) -> bool| -> Vec<_> {
            self.members.iter().filter(|member| is_candidate(&member.dims)).collect()
        };
        let mut candidates = select(|dims| dims.len() >= 3);
        if candidates.is_empty() {
            candidates = select(|dims| matches!(dims, [_, columns] if *columns > 1));
        }
        let problem = match candidates[..] {
            [only] => return Ok(&only.name),
            [] => "No images found: no array has two or more axes".to_owned(),
            [first, ..] => format!(
                "more than one array may be the images. State `{key}` in a stream description, such as `{key} = \"{}\"`",
                first.name
            ),
        };
        Err(self.describe_problem(&problem))
    }

    pub fn open_array(&self, name: &str) -> Result<Array> {
        let index = self.members.iter().position(|member| member.name == name);
        let index = index.ok_or_else(|| self.describe_problem(&format!("has no array `{name}`")))?;
        let array = self.zip.extract_member(index, &mut Spool::default()).and_then(|region| Array::open(&region));
        array.map_err(|error| error.into_error(self.path.join(name)))
    }

    fn describe_problem(&self, problem: &str) -> Error {
        let descriptions = self.members.iter().map(|member| &member.description);
        Error::file(self.path, format!("{problem}. It holds: {}", crate::names::join_names(descriptions, 12)))
    }
}
