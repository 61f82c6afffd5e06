//! The learner as a [`State`].

use super::{Agenda, Counters, Learner};
use crate::{Error, Member, Result, State};

impl Learner {
    /// All that changes from batch to batch, which is everything but the frozen experts.
    pub(crate) fn save_live(&self) -> Result<State> {
        let student = self.student().map(|student| student.save()).transpose()?;
        State::new()
            .with_child("active", self.mixture.active().save()?)
            .with_child("student", student.unwrap_or_default())
            .with_child("trigger", self.parts.trigger.save()?)
            .with_child("memory", self.parts.memory.save()?)
            .with_child("agenda", self.agenda.save()?)
            .with_images("incoming", &self.incoming)
            .with_images("held", &self.held)
            .with_value("counters", &self.counters)
    }

    /// Restores [`Learner::save_live`]'s state, and the experts that were frozen then.
    pub(crate) fn load_live(&mut self, state: &State, mut members: Vec<Member>) -> Result<()> {
        let (incoming, held) = (state.images("incoming")?, state.images("held")?);
        incoming.expect(self.shape())?;
        held.expect(self.shape())?;
        let active = self.load_member(&state.child("active"))?;
        self.parts.trigger.load(&state.child("trigger"))?;
        self.parts.memory.load(&state.child("memory"))?;
        match &mut self.parts.student {
            Some((student, _)) => student.load(&state.child("student"))?,
            None if state.child("student").is_empty() => {}
            None => return Err(Error::state("student", "is there, but this learner has no student")),
        }
        (self.incoming, self.held, self.counters) = (incoming, held, state.value("counters")?);
        self.agenda = Agenda::load(&state.child("agenda"))?;
        self.mixture.active = active.id();
        members.push(active);
        members.sort_by_key(Member::id);
        self.mixture.members = members;
        Ok(())
    }

    /// Returns the number of images that the learner saved in `state` had learned.
    pub(crate) fn read_learned_count(state: &State) -> Result<u64> {
        state.value::<Counters>("counters").map(|counters| counters.learned)
    }

    /// Fails with [`Error::NotFinite`] if the state of the active expert or the student holds a NaN or an infinity. The
    /// loss of the update that caused it was still finite, so call this before replacing a checkpoint.
    pub fn check_weights_finite(&self) -> Result<()> {
        let student = self.student().map(|student| student.save()).transpose()?;
        let mut states = student.into_iter().chain([self.mixture.active().expert.save()?]);
        if states.all(|state| state.is_finite()) { Ok(()) } else { Err(Error::NotFinite("weights")) }
    }

    pub(crate) fn load_member(&self, state: &State) -> Result<Member> {
        let mut member = self.new_member(0)?;
        member.load(state)?;
        Ok(member)
    }
}
