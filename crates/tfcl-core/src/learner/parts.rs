//! The choices that make a method.

use crate::{Curriculum, Expert, ExpertFactory, Memory, Pruner, Result, Seed, Student, Trigger};

/// The parts of a [`Learner`](crate::Learner). KIAM and DEDM are two choices of them.
pub struct Parts {
    pub(crate) experts: ExpertFactory,
    pub(crate) trigger: Box<dyn Trigger>,
    pub(crate) memory: Box<dyn Memory>,
    pub(crate) pruner: Option<Box<dyn Pruner>>,
    pub(crate) student: Option<(Box<dyn Student>, Box<dyn Curriculum>)>,
}

impl Parts {
    /// A maker of experts, a trigger and a short-term memory; no pruner and no student yet.
    pub fn new<E: Expert + 'static>(
        experts: impl Fn(Seed) -> Result<E> + Send + 'static,
        trigger: impl Trigger + 'static,
        memory: impl Memory + 'static,
    ) -> Self {
        Self::boxed(Box::new(move |seed| Ok(Box::new(experts(seed)?))), Box::new(trigger), Box::new(memory))
    }

    /// [`Parts::new`] for parts chosen at run time.
    pub fn boxed(experts: ExpertFactory, trigger: Box<dyn Trigger>, memory: Box<dyn Memory>) -> Self {
        Self { experts, trigger, memory, pruner: None, student: None }
    }

    /// Adds a pruner.
    #[must_use]
    pub fn with_pruner(self, pruner: impl Pruner + 'static) -> Self {
        Self { pruner: Some(Box::new(pruner)), ..self }
    }

    /// Adds a student, and the curriculum that it learns from.
    #[must_use]
    pub fn with_student(self, student: impl Student + 'static, curriculum: impl Curriculum + 'static) -> Self {
        Self { student: Some((Box::new(student), Box::new(curriculum))), ..self }
    }
}
