//! One entry of a stream: where its images come from, and how they are arranged.

use std::path::PathBuf;

use serde::Deserialize;

use crate::origin::Origin;
use crate::range::ValueRange;
use crate::sets::Split;

/// What a stream description states about a source, where its files are ambiguous.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Hints {
    /// The axes of its arrays, such as `NCHW`.
    pub layout: Option<String>,
    pub range: Option<ValueRange>,
    /// The level of the class directories, where 1 is directly under the root.
    pub class_depth: Option<usize>,
    /// The header of the labels in a table.
    pub label_column: Option<String>,
}

/// Where the labels of a source are, if not in its directory names.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum LabelSource {
    Table(PathBuf),
    ArrayFile(PathBuf),
    /// An array of the `.npz` file that holds the images.
    NpzMember(String),
}

/// All that it takes to open a source. Equal inputs are opened once.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Input {
    pub origin: Origin,
    /// Which half, if it is a named set.
    pub split: Split,
    /// Which array, if it is an `.npz` file.
    pub array: Option<String>,
    pub labels: Option<LabelSource>,
    pub hints: Hints,
}

impl From<Origin> for Input {
    fn from(origin: Origin) -> Self {
        Self { origin, split: Split::Train, array: None, labels: None, hints: Hints::default() }
    }
}

/// A class as a description names it.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected the number or the name of a class")]
pub(crate) enum Class {
    Number(i64),
    Name(String),
}

/// How the images of a source become segments. `docs/data.md` explains each field.
#[derive(Clone, Debug, Default)]
pub(crate) struct Plan {
    pub name: Option<String>,
    pub classes: Option<Vec<Class>>,
    pub split: Option<usize>,
    pub hold_out: Option<usize>,
    pub shuffle: Option<bool>,
    pub limit: Option<usize>,
    pub blur: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub train: Input,
    pub test: Option<Input>,
    pub plan: Plan,
}

impl Part {
    /// A named set brings its own test split, unless it is given other test images.
    pub fn new(train: Input, test: Option<Input>, plan: Plan) -> Self {
        let own = matches!(train.origin, Origin::Named(_)) && plan.hold_out.is_none();
        let test = test.or_else(|| own.then(|| train.clone())).map(|test| Input { split: Split::Test, ..test });
        Self { train, test, plan }
    }
}
