//! From parts to the order of items, the segments and the domains.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use rand::seq::SliceRandom;
use tfcl_core::{Error, Result, Seed, Shape};

use super::library::Library;
use super::{Domain, HoldOut, Holdings, Scenario, Segment, blur, groups};
use crate::limits;
use crate::part::{Part, Plan};
use crate::playlist::{Item, Playlist};

/// The sources of one part, by their numbers in the library, and how many test images are cut from the first.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Sources {
    pub train: usize,
    pub test: Option<usize>,
    pub hold_out: Option<usize>,
}

pub(super) struct Builder<'a> {
    pub library: Library,
    hold_out: HoldOut<'a>,
    /// The absolute path or data set name of each training source.
    locations: HashMap<usize, String>,
    held_out: Vec<Vec<Item>>,
    seed: Seed,
    items: Vec<Item>,
    segments: Vec<Segment>,
    /// How widely each segment's start is blurred.
    blurs: Vec<usize>,
    domains: Vec<Domain>,
    holdings: Vec<Holdings>,
    /// What tells the domains apart: their sources and their sorted classes.
    keys: Vec<(Sources, Option<Vec<usize>>)>,
}

impl<'a> Builder<'a> {
    pub fn new(seed: u64, hold_out: HoldOut<'a>) -> Self {
        let (library, locations, held_out, items, segments, blurs, domains, holdings, keys) = Default::default();
        let seed = Seed::new(seed).derive("stream");
        Self { library, hold_out, locations, held_out, seed, items, segments, blurs, domains, holdings, keys }
    }

    pub fn open(&mut self, part: &Part, data: &Path) -> Result<()> {
        let train = self.library.open(&part.train, data)?;
        let test = part.test.as_ref().map(|test| self.library.open(test, data)).transpose()?;
        let sources = Sources { train, test, hold_out: part.plan.hold_out };
        let full_name = part.train.origin.full_name()?;
        self.locations.insert(train, full_name.clone());
        self.add(&part.train.origin.short_name(), sources, &part.plan).map_err(|why| Error::file(full_name, why))
    }

    /// Adds one segment for each class group of the plan.
    pub fn add(&mut self, name: &str, sources: Sources, plan: &Plan) -> Result<()> {
        let (train, test) = self.divide(sources)?;
        let (source, labels) = (self.library.sources[sources.train].clone(), self.library.labels(sources.train));
        let Some(groups) = groups::groups(plan, source.classes())? else {
            let domain = self.domain((sources, None), plan.name.as_deref().unwrap_or(name), test)?;
            return self.segment(domain, train, plan);
        };
        for mut group in groups {
            let classes = crate::names::join_names(group.iter().map(|&class| &source.classes()[class]), 3);
            let name = match &plan.name {
                Some(name) if plan.split.is_none() => name.clone(),
                given => format!("{} ({classes})", given.as_deref().unwrap_or(name)),
            };
            let wanted: HashSet<_> = group.iter().map(|&class| Some(labels[class])).collect();
            let only = |items: &[Item]| items.iter().copied().filter(|item| wanted.contains(&item.label)).collect();
            group.sort_unstable();
            let domain = self.domain((sources, Some(group)), &name, test.as_deref().map(only))?;
            self.segment(domain, only(&train), plan)?;
        }
        Ok(())
    }

    pub fn finish(mut self, shape: Shape, canonical: String) -> Scenario {
        for (number, pair) in self.segments.windows(2).enumerate() {
            let shortest =
                pair.iter().fold(u64::MAX, |shortest, Segment { range, .. }| shortest.min(range.end - range.start));
            let (boundary, half) = (pair[1].range.start as usize, self.blurs[number + 1].min(shortest as usize) / 2);
            blur::interleave(
                &mut self.items[boundary - half..boundary + half],
                self.seed.derive("blur").at(number as u64),
            );
        }
        let Library { sources, named, classes, .. } = self.library;
        let locations = (0..sources.len()).map(|source| self.locations.remove(&source).unwrap_or_default()).collect();
        let list = Playlist { shape, sources: sources.into(), items: self.items.into() };
        Scenario {
            canonical,
            list,
            named,
            locations,
            held_out: self.held_out,
            classes,
            segments: self.segments,
            domains: self.domains,
            holdings: self.holdings,
        }
    }

    /// The training items and, if there are any, the test items.
    fn divide(&mut self, sources: Sources) -> Result<(Vec<Item>, Option<Vec<Item>>)> {
        let mut train = self.library.items(sources.train);
        let Some(count) = sources.hold_out else {
            return Ok((train, sources.test.map(|test| self.library.items(test))));
        };
        tfcl_core::check::within("hold_out", count, 1..=train.len().saturating_sub(1))?;
        let (source, location) = (&self.library.sources[sources.train], &self.locations[&sources.train]);
        let test = self.hold_out.split_off(&mut train, count, source.as_ref(), location)?;
        if !self.held_out.contains(&test) {
            self.held_out.push(test.clone());
        }
        Ok((train, Some(test)))
    }

    /// The number of the domain with this key, which is added if it is new.
    fn domain(&mut self, key: (Sources, Option<Vec<usize>>), name: &str, test: Option<Vec<Item>>) -> Result<usize> {
        if let Some(known) = self.keys.iter().position(|known| *known == key) {
            return Ok(known);
        }
        // A class that was added after the split was fixed has no held-out images.
        let test = test.filter(|items| !items.is_empty() || key.0.hold_out.is_none());
        if test.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::input(format!(
                "the test images have none of {name}; they need labels of the same names"
            )));
        }
        let taken = self.domains.iter().any(|domain| domain.name == name);
        let name = if taken { format!("{name} #{}", self.domains.len() + 1) } else { name.into() };
        self.domains.push(Domain { name, held_out: test.is_some() });
        self.holdings.push(Holdings { source: key.0.train, train: Vec::new(), test });
        self.keys.push(key);
        Ok(self.keys.len() - 1)
    }

    fn segment(&mut self, domain: usize, mut items: Vec<Item>, plan: &Plan) -> Result<()> {
        let holdings = &mut self.holdings[domain];
        if items.is_empty() {
            return Err(Error::input(format!("No images found of {}", self.domains[domain].name)));
        }
        if plan.shuffle.unwrap_or(self.library.named[holdings.source]) {
            items.shuffle(&mut self.seed.derive("shuffle").at(self.segments.len() as u64).rng());
        }
        items.truncate(plan.limit.unwrap_or(usize::MAX));
        limits::check_images(self.items.len() + items.len()).map_err(Error::input)?;
        holdings.train.extend(&items);
        holdings.train.sort_unstable();
        holdings.train.dedup();
        let start = self.items.len() as u64;
        self.items.extend(items);
        self.segments.push(Segment { domain, range: start..self.items.len() as u64 });
        self.blurs.push(plan.blur);
        Ok(())
    }
}
