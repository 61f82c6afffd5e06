//! Which picture of which source comes when.

use std::sync::Arc;

use crc32fast::Hasher;
use tfcl_core::{Error, Result, Shape};

use crate::canvas::Canvas;
use crate::source::Source;
use crate::{Batch, Batches};

/// One picture of one source. Items sort by source, then in the source's own order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Item {
    pub source: u32,
    pub index: u32,
    pub label: Option<u32>,
}

/// Items in order, and all that it takes to decode them. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Playlist {
    pub shape: Shape,
    pub sources: Arc<[Arc<dyn Source>]>,
    pub items: Arc<[Item]>,
}

impl Playlist {
    /// Other items of the same sources.
    pub fn with(&self, items: Vec<Item>) -> Self {
        Self { items: items.into(), ..self.clone() }
    }

    pub fn source(&self, item: Item) -> &dyn Source {
        &*self.sources[item.source as usize]
    }

    pub fn batches(&self, from: u64, size: usize) -> Batches {
        let (list, mut canvas, mut from) = (self.clone(), Canvas::new(self.shape), from);
        let batches = std::iter::from_fn(move || {
            let batch = (from < list.items.len() as u64).then(|| list.read(from as usize, size.max(1), &mut canvas))?;
            Some(batch.inspect(|batch| from = batch.next))
        });
        Batches::spawn(size.saturating_mul(self.shape.values()), batches)
    }

    /// Every item as one batch. It is an error if there are only damaged files.
    pub fn load(&self) -> Result<Batch> {
        let batch = self.read(0, usize::MAX, &mut Canvas::new(self.shape))?;
        match batch.skipped.first() {
            Some(first) if batch.images.is_empty() => Err(Error::file(&first.path, &first.reason)),
            _ => Ok(batch),
        }
    }

    pub fn fingerprint(&self) -> u32 {
        let mut hasher = Hasher::new();
        hasher.update(self.shape.to_string().as_bytes());
        self.sources.iter().for_each(|source| source.identify(&mut hasher));
        let get_label = crate::labels::number_fingerprint_labels(&self.sources);
        for item in self.items.iter() {
            let words =
                [item.source, item.index, get_label(item.source as usize, item.index as usize).unwrap_or(u32::MAX)];
            hasher.update(words.map(u32::to_le_bytes).as_flattened());
        }
        hasher.finalize()
    }

    fn read(&self, from: usize, size: usize, canvas: &mut Canvas) -> Result<Batch> {
        let (mut labels, mut skipped, mut skipped_positions) = (Vec::new(), Vec::new(), Vec::new());
        for (position, &item) in (from as u64..).zip(&self.items[from..]) {
            tfcl_core::cancellation::check_cancelled()?;
            match self.source(item).draw(item.index as usize, canvas)? {
                Some(file) => {
                    skipped.push(file);
                    skipped_positions.push(position);
                }
                None => labels.push(item.label),
            }
            if labels.len() == size {
                break;
            }
        }
        let next = (from + labels.len() + skipped.len()) as u64;
        Ok(Batch { images: canvas.take()?, labels, skipped, skipped_positions, next })
    }
}

/// Where in its stride each of the evenly spaced items lies. The two never meet while a stride has two items.
#[derive(Clone, Copy)]
pub(crate) enum Phase {
    Start,
    Middle,
}

/// `count` evenly spaced items, or all if there are fewer.
pub(crate) fn spread(items: &[Item], count: usize, phase: Phase) -> Vec<Item> {
    let (count, len) = (count.min(items.len()) as u128, items.len() as u128);
    (0..count).map(|i| items[((2 * i + phase as u128) * len / (2 * count)) as usize]).collect()
}
