//! The open sources of one stream, and the classes that they share.

use std::collections::hash_map::{Entry, HashMap};
use std::path::Path;
use std::sync::Arc;

use tfcl_core::Result;

use crate::Labelled;
use crate::collection::Collection;
use crate::labelled::InMemory;
use crate::npy::Npy;
use crate::origin::Origin;
use crate::part::Input;
use crate::playlist::Item;
use crate::sets::{Base, Split};
use crate::source::Source;

#[derive(Default)]
pub(super) struct Library {
    pub sources: Vec<Arc<dyn Source>>,
    /// Whether each source is a data set, whose own order is already mixed, and not a user's files.
    pub named: Vec<bool>,
    /// Every class name, in order of appearance. A label is a position in this list.
    pub classes: Vec<String>,
    labels: HashMap<String, u32>,
    inputs: Vec<(Input, usize)>,
    sets: HashMap<(Base, Split), Arc<Labelled>>,
}

impl Library {
    /// The number of the source, which is opened unless it already is.
    pub fn open(&mut self, input: &Input, data: &Path) -> Result<usize> {
        if let Some((_, source)) = self.inputs.iter().find(|(known, _)| known == input) {
            return Ok(*source);
        }
        let source: Arc<dyn Source> = match &input.origin {
            Origin::Path(path) if input.origin.is_array() => Arc::new(Npy::open(path, input)?),
            Origin::Path(path) => Arc::new(Collection::open(path, input)?),
            Origin::Named(set) => {
                let data = match self.sets.entry((set.base, input.split)) {
                    Entry::Occupied(loaded) => loaded.into_mut(),
                    Entry::Vacant(entry) => entry.insert(set.base.load(input.split, data)?.into()),
                };
                Arc::new(InMemory { data: data.clone(), classes: set.base.classes(), variant: set.variant })
            }
        };
        let source = self.add(source, matches!(input.origin, Origin::Named(_)));
        self.inputs.push((input.clone(), source));
        Ok(source)
    }

    pub fn add(&mut self, source: Arc<dyn Source>, named: bool) -> usize {
        for class in source.classes() {
            self.labels.entry(class.clone()).or_insert_with(|| {
                self.classes.push(class.clone());
                self.classes.len() as u32 - 1
            });
        }
        self.sources.push(source);
        self.named.push(named);
        self.sources.len() - 1
    }

    /// The stream's label for each class of one source.
    pub fn labels(&self, source: usize) -> Vec<u32> {
        self.sources[source].classes().iter().map(|class| self.labels[class]).collect()
    }

    /// All items of one source, in its own order.
    pub fn items(&self, number: usize) -> Vec<Item> {
        let (source, labels) = (&self.sources[number], self.labels(number));
        let label = |index| source.label(index).map(|class| labels[class as usize]);
        (0..source.len())
            .map(|index| Item { source: number as u32, index: index as u32, label: label(index) })
            .collect()
    }
}
