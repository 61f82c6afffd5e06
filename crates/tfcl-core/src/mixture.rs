//! The teacher: a growing set of experts, of which one trains.

use std::borrow::Cow;
use std::sync::OnceLock;

use rand::RngExt;
use rand::distr::weighted::WeightedIndex;
use serde::{Deserialize, Serialize};

use crate::{Error, Expert, Images, Memory, Reservoir, Result, Seed, Shape, State};

/// Names an expert for the whole of a run: 0 is the first, and no number is used twice.
pub type ExpertId = usize;

/// How often each expert is picked when the mixture is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Weighting {
    /// In proportion to the images it has seen.
    Seen,
    /// All alike, as in the papers.
    Uniform,
}

/// The counters of one expert.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    pub id: ExpertId,
    pub seen: u64,
    pub updates: u64,
    /// Whether another expert was merged into it, so that it knows more than a returning domain will show it.
    pub merged: bool,
    /// Whether it has trained on images that were routed to it, so that its replay is out of date.
    pub routed: bool,
}

/// An expert, with what the learner knows about it.
pub struct Member {
    pub(crate) record: Record,
    pub(crate) expert: Box<dyn Expert>,
    pub(crate) tiny: Reservoir,
    pub(crate) replay: Images,
    /// The checksum of its frozen state, once that is known.
    pub(crate) checksum: OnceLock<u32>,
}

impl Member {
    pub(crate) fn new(id: ExpertId, expert: Box<dyn Expert>, shape: Shape, tiny_memory: usize) -> Self {
        let (record, tiny) = (Record { id, ..Record::default() }, Reservoir::new(shape, tiny_memory));
        Self { record, expert, tiny, replay: Images::empty(shape), checksum: OnceLock::new() }
    }

    /// Its name.
    pub fn id(&self) -> ExpertId {
        self.record.id
    }

    /// How many images of the stream it has learned, with those of the experts merged into it.
    pub fn seen(&self) -> u64 {
        self.record.seen
    }

    /// Returns the number of updates that it has made.
    pub fn get_update_count(&self) -> u64 {
        self.record.updates
    }

    /// The model.
    pub fn expert(&self) -> &dyn Expert {
        self.expert.as_ref()
    }

    /// A uniform sample of the real images that it has learned.
    pub fn tiny_memory(&self) -> &Images {
        self.tiny.images()
    }

    /// Its own samples, drawn when it was last frozen or, after a merge, those that it was trained on. Empty before that,
    /// or if the schedule asks for none.
    pub fn replay(&self) -> &Images {
        &self.replay
    }

    /// Its [`Member::replay`] if it has one, or else `count` samples drawn now.
    pub fn replay_or_sample(&self, count: usize, seed: Seed) -> Result<Cow<'_, Images>> {
        if !self.replay.is_empty() {
            return Ok(Cow::Borrowed(&self.replay));
        }
        self.expert.sample(count, seed.at(self.id() as u64)).map(Cow::Owned)
    }

    pub(crate) fn save(&self) -> Result<State> {
        let state = State::new().with_child("expert", self.expert.save()?).with_child("tiny", self.tiny.save()?);
        state.with_images("replay", &self.replay).with_value("record", &self.record)
    }

    pub(crate) fn load(&mut self, state: &State) -> Result<()> {
        (self.record, self.replay) = (state.value("record")?, state.images("replay")?);
        self.tiny.load(&state.child("tiny"))?;
        self.expert.load(&state.child("expert"))
    }
}

/// All experts, oldest first.
pub struct Mixture {
    pub(crate) members: Vec<Member>,
    pub(crate) active: ExpertId,
    pub(crate) weighting: Weighting,
}

impl Mixture {
    /// A mixture to sample from, of trained experts, each with its name and the number of images it saw.
    pub fn from_experts(
        experts: Vec<(ExpertId, u64, Box<dyn Expert>)>,
        shape: Shape,
        weighting: Weighting,
    ) -> Result<Self> {
        let active = experts.last().ok_or_else(|| Error::input("a mixture needs at least one expert"))?.0;
        let member = |(id, seen, expert)| {
            let record = Record { id, seen, ..Record::default() };
            Member { record, ..Member::new(id, expert, shape, 0) }
        };
        Ok(Self { members: experts.into_iter().map(member).collect(), active, weighting })
    }

    /// Every expert. Only the active one can be untrained.
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// The experts that have seen at least one image.
    pub fn trained(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.seen() > 0)
    }

    /// Every expert but the active one.
    pub fn frozen(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.id() != self.active)
    }

    /// The expert in training.
    pub fn active(&self) -> &Member {
        self.get(self.active).expect("the learner never removes the active expert")
    }

    /// The expert called `id`.
    pub fn get(&self, id: ExpertId) -> Result<&Member> {
        Ok(&self.members[self.index(id)?])
    }

    /// Samples of `member` as it is now: its replay if that is up to date, or else `count` new ones.
    pub fn current_samples<'a>(&self, member: &'a Member, count: usize, seed: Seed) -> Result<Cow<'a, Images>> {
        if member.id() == self.active || member.record.merged || member.record.routed {
            return member.expert.sample(count, seed).map(Cow::Owned);
        }
        member.replay_or_sample(count, seed)
    }

    /// How often `member` is sampled, relative to the others.
    pub fn weight(&self, member: &Member) -> f64 {
        match self.weighting {
            Weighting::Seen => member.seen() as f64,
            Weighting::Uniform => member.seen().min(1) as f64,
        }
    }

    /// The learned numbers of all trained experts.
    pub fn parameters(&self) -> usize {
        self.trained().map(|member| member.expert.parameters()).sum()
    }

    /// Draws `count` images, picking an expert for each (DEDM Eq. 5).
    pub fn sample(&self, count: usize, seed: Seed) -> Result<Images> {
        self.sample_with(count, seed, |member, count, seed| member.expert.sample(count, seed))
    }

    /// [`Mixture::sample`], with `sample_member` called in place of each expert's [`Expert::sample`].
    pub fn sample_with(
        &self,
        count: usize,
        seed: Seed,
        mut sample_member: impl FnMut(&Member, usize, Seed) -> Result<Images>,
    ) -> Result<Images> {
        let choice = WeightedIndex::new(self.members.iter().map(|member| self.weight(member)))
            .map_err(|_| Error::input("no expert has seen an image yet, so there is nothing to sample"))?;
        let picks: Vec<usize> = seed.derive("component").rng().sample_iter(choice).take(count).collect();
        let shape = self.active().replay.shape();
        let mut images = Images::new(shape, vec![0; count * shape.values()])?;
        for (index, member) in self.members.iter().enumerate() {
            let places: Vec<usize> = (0..count).filter(|&place| picks[place] == index).collect();
            if !places.is_empty() {
                let drawn = sample_member(member, places.len(), seed.at(member.id() as u64))?;
                drawn.expect(shape)?;
                places
                    .iter()
                    .zip(drawn.iter())
                    .for_each(|(&place, image)| images.image_mut(place).copy_from_slice(image));
            }
        }
        Ok(images)
    }

    /// The class of each image, by the expert under which that image is likeliest (KIAM §5.4).
    pub fn classify(&self, images: &Images) -> Result<Vec<u32>> {
        let (images, experts) = (images.unlabelled(), self.trained().map(Member::expert).collect::<Vec<_>>());
        let likelihoods = match experts[..] {
            [] => return Err(Error::input("no expert has seen an image yet, so there are no classes")),
            [only] => return only.classify(&images),
            _ => experts.iter().map(|expert| expert.log_likelihoods(&images)).collect::<Result<Vec<_>>>()?,
        };
        let best =
            |image: usize| (0..experts.len()).max_by(|&a, &b| likelihoods[a][image].total_cmp(&likelihoods[b][image]));
        let mut labels = vec![0; images.len()];
        for (index, expert) in experts.iter().enumerate() {
            let places: Vec<_> = (0..images.len()).filter(|&image| best(image) == Some(index)).collect();
            let own = expert.classify(&images.select(places.iter().copied()))?;
            places.into_iter().zip(own).for_each(|(place, label)| labels[place] = label);
        }
        Ok(labels)
    }

    pub(crate) fn get_mut(&mut self, id: ExpertId) -> Result<&mut Member> {
        let index = self.index(id)?;
        Ok(&mut self.members[index])
    }

    pub(crate) fn get_pair_mut(&mut self, [first, second]: [ExpertId; 2]) -> Result<[&mut Member; 2]> {
        let indices = [self.index(first)?, self.index(second)?];
        self.members.get_disjoint_mut(indices).map_err(Error::input)
    }

    pub(crate) fn remove(&mut self, id: ExpertId) -> Result<Member> {
        if id == self.active {
            return Err(Error::input(format!("expert {id} is in training and cannot be removed")));
        }
        Ok(self.members.remove(self.index(id)?))
    }

    fn index(&self, id: ExpertId) -> Result<usize> {
        self.members.iter().position(|member| member.id() == id).ok_or_else(|| {
            let ids: Vec<_> = self.members.iter().map(Member::id).collect();
            Error::input(format!("there is no expert {id}; the experts are {ids:?}"))
        })
    }
}
