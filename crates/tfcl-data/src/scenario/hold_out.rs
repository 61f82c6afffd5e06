//! Splitting a source into training images and held-out test images.

use std::collections::{BTreeMap, HashSet};

use tfcl_core::{Error, Result};

use crate::playlist::{Item, Phase, spread};
use crate::source::Source;
use crate::{HashCache, History};

/// How `hold_out` selects its images.
#[derive(Clone, Copy)]
pub(crate) enum HoldOut<'a> {
    /// The images that `history` holds out of the source, or else in each class those with the lowest content hashes.
    Stratified { history: &'a History, cache: &'a HashCache },
    /// By position, as in runs of format 1.
    EvenlySpaced,
}

impl HoldOut<'_> {
    /// Removes `count` test images, and any copies of them, from the `items` of `source`, and returns them in order.
    pub fn split_off(
        self,
        items: &mut Vec<Item>,
        count: usize,
        source: &dyn Source,
        location: &str,
    ) -> Result<Vec<Item>> {
        let Self::Stratified { history, cache } = self else {
            let test_items = spread(items, count, Phase::Middle);
            items.retain(|item| test_items.binary_search(item).is_err());
            return Ok(test_items);
        };
        let hashes = cache.hash_source(source)?;
        let get_hash = |item: &Item| hashes[item.index as usize];
        let mut distinct = items.clone();
        distinct.sort_by_key(get_hash);
        distinct.dedup_by_key(|item| get_hash(item));

        let mut known = history.group_by_source();
        known.retain(|known| known.matches(location, &hashes));
        let selected: HashSet<_> = match known.iter().flat_map(|known| &known.held_out).find(|set| set.len() == count) {
            Some(earlier) => earlier.iter().copied().collect(),
            None => select_stratified(&distinct, count)?.iter().map(get_hash).collect(),
        };
        items.retain(|item| !selected.contains(&get_hash(item)));
        distinct.retain(|item| selected.contains(&get_hash(item)));
        distinct.sort_unstable();
        Ok(distinct)
    }
}

/// Selects `count` items, from the start of each class and in proportion to its size. Every class keeps at least one.
fn select_stratified(items: &[Item], count: usize) -> Result<Vec<Item>> {
    let mut classes = BTreeMap::<_, Vec<Item>>::new();
    items.iter().for_each(|&item| classes.entry(item.label).or_default().push(item));
    // Sainte-Laguë apportionment: item `rank` of a class of `n` has the priority (rank + 1/2) / n.
    let mut candidates: Vec<_> = (classes.values())
        .flat_map(|class| (0..class.len() - 1).map(|rank| ((rank as f64 + 0.5) / class.len() as f64, class[rank])))
        .collect();
    if candidates.len() < count {
        let problem = format!(
            "is {count}, but at most {} of the {} distinct images can be held out, as each class keeps one for training",
            candidates.len(),
            items.len()
        );
        return Err(Error::setting("hold_out", problem));
    }
    candidates.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(candidates.into_iter().take(count).map(|(_, item)| item).collect())
}
