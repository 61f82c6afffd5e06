//! Validation of a stream's labels for training a classifier.

use std::collections::{BTreeSet, HashSet};

use tfcl_core::{Error, Result};

use super::Scenario;
use crate::names::join_names;

impl Scenario {
    /// Returns the classes that a classifier would be taught, without those that only test images have.
    ///
    /// It is an error if an image has no class, or if the class directories may really be a data set's splits.
    pub fn taught_classes(&self) -> Result<Vec<&str>> {
        self.list.sources.iter().try_for_each(|source| source.check_class_layout())?;
        if let Some(&item) = self.list.items.iter().chain(self.iter_test_items()).find(|item| item.label.is_none()) {
            return Err(Error::file(
                self.list.source(item).file(item.index as usize).unwrap_or_else(|| self.canonical().into()),
                "has no class. Put each class in a subdirectory of its own, or give every image a label through `labels` or `test_labels` in a description",
            ));
        }
        let labels: BTreeSet<_> = self.list.items.iter().filter_map(|item| item.label).collect();
        let names: Vec<_> = labels.into_iter().map(|label| self.classes[label as usize].as_str()).collect();
        // Splits without class directories have the structure of classes, so only their names tell them apart.
        let has_any = |words: &[&str]| names.iter().any(|name| words.contains(&name.to_lowercase().as_str()));
        if has_any(&["train", "training"]) && has_any(&["test", "testing", "val", "valid", "validation"]) {
            let problem = "has directories for training and testing, which are not classes. Name the training directory, or give both as `source` and `test` in a description";
            return Err(Error::file(self.canonical(), problem));
        }
        Ok(names)
    }

    /// Rejects a source whose only top-level directory is one of `learned_classes`, if its subdirectories would become
    /// new classes.
    pub fn check_class_depth(&self, learned_classes: &[String]) -> Result<()> {
        self.list.sources.iter().try_for_each(|source| source.check_class_depth(learned_classes))
    }

    /// Rejects test images of a class that is neither in a training source nor among `learned_classes`.
    pub fn check_test_classes(&self, learned_classes: &[String]) -> Result<()> {
        let source_classes = self.holdings.iter().flat_map(|holdings| self.list.sources[holdings.source].classes());
        let known: BTreeSet<_> = source_classes.chain(learned_classes).collect();
        let test_labels: HashSet<_> = self.iter_test_items().filter_map(|item| item.label).collect();
        let test_classes = (0..).zip(&self.classes).filter(|(label, _)| test_labels.contains(label));
        let absent: Vec<_> = test_classes.map(|(_, name)| name).filter(|name| !known.contains(name)).collect();
        if absent.is_empty() {
            return Ok(());
        }
        let (absent, known) = (join_names(absent, 10), join_names(known, 10));
        let problem = format!(
            "`test` has classes that are absent from `source`: {absent}. The training classes are: {known}. \
             Rename the classes to match, or select some with `classes`"
        );
        Err(Error::file(self.canonical(), problem))
    }
}
