//! The real images that an evaluator compares a learner with.

use std::collections::{BTreeMap, BTreeSet};

use tfcl_core::{Error, Images, Result};

use super::{Holdings, Scenario};
use crate::playlist::{Item, Phase, Playlist, spread};
use crate::sets::Split;
use crate::{Batch, Batches};

impl Scenario {
    /// Up to `count` test images of one domain. Damaged files are named on standard error and left out.
    ///
    /// A named set gives its first `count`. A user's files, which are often sorted by class, give evenly spaced ones.
    /// A domain without test images ([`held_out`](super::Domain::held_out) is false) gives training images.
    pub fn test_images(&self, domain: usize, count: usize) -> Result<Images> {
        images(&self.choose(self.holdings_of(domain)?, Split::Test, count))
    }

    /// Up to `count` of the images that the stream holds of one domain, chosen as in [`test_images`](Self::test_images).
    ///
    /// Without a test split, the two share no image while `count` is at most half of the domain.
    pub fn train_images(&self, domain: usize, count: usize) -> Result<Images> {
        images(&self.choose(self.holdings_of(domain)?, Split::Train, count))
    }

    /// Up to `count` test images of the whole stream: an even share of each source, whatever its class groups.
    ///
    /// For `split-mnist` these are the first `count` MNIST test images.
    pub fn overall_test_images(&self, count: usize) -> Result<Images> {
        images(&self.choose(&self.holdings, Split::Test, count))
    }

    /// Up to `count` training images, chosen as in [`overall_test_images`](Self::overall_test_images).
    pub fn overall_train_images(&self, count: usize) -> Result<Images> {
        images(&self.choose(&self.holdings, Split::Train, count))
    }

    /// The images of [`test_images`](Self::test_images) with their labels, in batches of `size`.
    pub fn test_batches(&self, domain: usize, count: usize, size: usize) -> Result<Batches> {
        Ok(self.choose(self.holdings_of(domain)?, Split::Test, count).batches(0, size))
    }

    /// Every image of one split once, in the order of the sources.
    pub(crate) fn whole(&self, split: Split) -> Playlist {
        self.choose(&self.holdings, split, usize::MAX)
    }

    fn holdings_of(&self, domain: usize) -> Result<&[Holdings]> {
        let count = self.holdings.len();
        let holdings = self.holdings.get(domain).map(std::slice::from_ref);
        holdings.ok_or_else(|| Error::input(format!("there is no domain {domain}: the stream has {count}")))
    }

    fn choose(&self, holdings: &[Holdings], split: Split, count: usize) -> Playlist {
        let mut pools: BTreeMap<usize, BTreeSet<Item>> = BTreeMap::new();
        for Holdings { source, train, test } in holdings {
            pools.entry(*source).or_default().extend(test.as_ref().filter(|_| split == Split::Test).unwrap_or(train));
        }
        let pools: Vec<_> = pools.into_values().map(Vec::from_iter).collect();
        let phase = if split == Split::Test { Phase::Middle } else { Phase::Start };
        let take = |(pool, share): (&Vec<Item>, usize)| match self.named[pool[0].source as usize] {
            true => pool[..share].to_vec(),
            false => spread(pool, share, phase),
        };
        self.list.with(pools.iter().zip(shares(&pools, count)).flat_map(take).collect())
    }
}

fn images(list: &Playlist) -> Result<Images> {
    list.load().map(Batch::into_images)
}

/// Divides `count` evenly among the pools. What a small one cannot give comes from the others.
fn shares(pools: &[Vec<Item>], mut count: usize) -> Vec<usize> {
    let mut smallest_first: Vec<_> = (0..pools.len()).collect();
    smallest_first.sort_by_key(|&pool| pools[pool].len());
    let mut shares = vec![0; pools.len()];
    for (done, pool) in smallest_first.into_iter().enumerate() {
        shares[pool] = pools[pool].len().min(count / (pools.len() - done));
        count -= shares[pool];
    }
    shares
}
