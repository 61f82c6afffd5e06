//! The classes of a user's images, from directory names or from a table.

pub(crate) mod directories;
pub(crate) mod table;

use std::collections::HashMap;
use std::sync::Arc;

use crate::source::Source;

/// Class names, and each image's index among them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Labels {
    pub classes: Vec<String>,
    /// By image. It is empty if no image has a class.
    pub indices: Vec<Option<u32>>,
}

impl Labels {
    /// Numbers the classes in order of first appearance.
    pub fn from_names(names: impl IntoIterator<Item = Option<String>>) -> Self {
        let (mut classes, mut known) = (Vec::new(), HashMap::new());
        let find_index = |name: Option<String>| {
            Some(*known.entry(name?).or_insert_with_key(|name| {
                classes.push(name.clone());
                classes.len() as u32 - 1
            }))
        };
        Self { indices: names.into_iter().map(find_index).collect(), classes }
    }

    pub fn get_label(&self, index: usize) -> Option<u32> {
        *self.indices.get(index)?
    }

    /// Renumbers the classes in natural order.
    fn sort_classes(self) -> Self {
        let mut classes: Vec<_> = self.classes.into_iter().enumerate().collect();
        classes.sort_by_cached_key(|(_, name)| crate::names::compute_natural_key(name.as_bytes()));
        let mut new_indices = vec![0; classes.len()];
        (0..).zip(&classes).for_each(|(new_index, &(old_index, _))| new_indices[old_index] = new_index);
        Self {
            classes: classes.into_iter().map(|(_, name)| name).collect(),
            indices: self.indices.into_iter().map(|index| Some(new_indices[index? as usize])).collect(),
        }
    }

    /// Returns the labels of images that take theirs from the files at `file_indices`.
    pub fn select_indices(self, file_indices: impl Iterator<Item = usize>) -> Self {
        Self { indices: file_indices.map(|index| self.get_label(index)).collect(), classes: self.classes }
    }
}

/// Returns the function from the indices of a source and of an image to the label that enters a fingerprint.
///
/// Stored runs hold fingerprints, so these labels stay fixed when the inference of class directories changes.
pub(crate) fn number_fingerprint_labels(sources: &[Arc<dyn Source>]) -> impl Fn(usize, usize) -> Option<u32> {
    let mut numbers = HashMap::new();
    let mut numbers_by_source = Vec::new();
    for source in sources {
        let classes = source.get_fingerprint_labels().map_or(source.classes(), |labels| &labels.classes);
        let number_class = |class| {
            let next_number = numbers.len() as u32;
            *numbers.entry(class).or_insert(next_number)
        };
        numbers_by_source.push(classes.iter().map(number_class).collect::<Vec<_>>());
    }
    move |source_index, index| {
        let source = &sources[source_index];
        let label = source.get_fingerprint_labels().map_or(source.label(index), |labels| labels.get_label(index))?;
        Some(numbers_by_source[source_index][label as usize])
    }
}
