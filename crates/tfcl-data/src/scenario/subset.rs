//! Removing images or domains from a stream.

use super::{Scenario, Segment};
use crate::playlist::Item;

impl Scenario {
    /// See [`TrackedScenario::remove_domains_of`](crate::TrackedScenario::remove_domains_of).
    pub(crate) fn remove_domains_of(self, other: &Self) -> Option<Self> {
        let is_shared =
            |domain| (0..other.domains.len()).any(|index| other.get_domain_key(index) == self.get_domain_key(domain));
        let mask_segment = |Segment { domain, range }: &Segment| {
            std::iter::repeat_n(!is_shared(*domain), (range.end - range.start) as usize)
        };
        let mask: Vec<_> = self.segments.iter().flat_map(mask_segment).collect();
        self.retain_positions(&mask)
    }

    /// Keeps the positions where `mask` is true, and the segments and domains that still have one. Returns `None` if
    /// there is none.
    pub(crate) fn retain_positions(self, mask: &[bool]) -> Option<Self> {
        if !mask.contains(&false) {
            return Some(self);
        }
        let (mut items, mut segments, mut kept_domains) = (Vec::new(), Vec::new(), Vec::new());
        for Segment { domain, range } in &self.segments {
            let start = items.len() as u64;
            items.extend(range.clone().filter(|&at| mask[at as usize]).map(|at| self.list.items[at as usize]));
            if items.len() as u64 > start {
                let domain = kept_domains.iter().position(|kept| kept == domain).unwrap_or_else(|| {
                    kept_domains.push(*domain);
                    kept_domains.len() - 1
                });
                segments.push(Segment { domain, range: start..items.len() as u64 });
            }
        }
        let domains = kept_domains.iter().map(|&domain| self.domains[domain].clone()).collect();
        let holdings = kept_domains.iter().map(|&domain| self.holdings[domain].clone()).collect();
        (!items.is_empty()).then(|| Self { list: self.list.with(items), segments, domains, holdings, ..self })
    }

    pub(crate) fn iter_test_items(&self) -> impl Iterator<Item = &Item> {
        self.holdings.iter().filter_map(|holdings| holdings.test.as_ref()).flatten()
    }

    /// Keeps the test items that satisfy `predicate`. A domain that loses all of them is no longer held out.
    pub(crate) fn retain_test_items(&mut self, predicate: impl Fn(&Item) -> bool) {
        for (domain, holdings) in self.domains.iter_mut().zip(&mut self.holdings) {
            holdings.test.iter_mut().for_each(|items| items.retain(&predicate));
            holdings.test.take_if(|items| items.is_empty());
            domain.held_out = holdings.test.is_some();
        }
    }

    fn get_domain_key(&self, domain: usize) -> (&str, &str) {
        (&self.locations[self.holdings[domain].source], &self.domains[domain].name)
    }
}
