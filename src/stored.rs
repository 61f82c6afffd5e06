//! Reading what was learned from a run or from an exported file, and writing such a file.

use std::path::{Path, PathBuf};

use tfcl_core::checkpoint::Checkpoint;
use tfcl_core::{Error, Expert, ExpertFactory, ExpertId, Mixture, Result, Seed, State, Student};
use tfcl_experts::diffusion::ProcessKind;
use tfcl_nn::Backend;

use crate::config::Overrides;
use crate::format::read_config;
use crate::run::Journal;
use crate::{Classifier, Config, Model, Resources};

const KIND: &str = "model";
const SAMPLER: [&str; 5] = [
    "diffusion.guidance",
    "diffusion.coarse_guidance",
    "diffusion.sampler_steps",
    "diffusion.sampler_noise",
    "diffusion.sampler_clips",
];

enum Source {
    Run(Checkpoint),
    Export(State),
}

/// A run or an exported file that has been read and checked, and may hold a [`Model`] or a [`Classifier`].
pub struct Stored {
    path: PathBuf,
    source: Source,
    config: Config,
    classes: Vec<String>,
}

impl Stored {
    /// Reads a run's folder, or an exported file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path.is_dir() {
            return Ok(Self::of_run(path)?.0);
        }
        let (state, format) = State::read_with_format(path, KIND)?;
        let config = read_config(&state, format).map_err(|error| Error::file(path, error))?;
        let classes = if config.classifier.is_some() { state.value("classes")? } else { Vec::new() };
        Ok(Self { path: path.to_owned(), source: Source::Export(state), config, classes })
    }

    pub(crate) fn of_run(folder: &Path) -> Result<(Self, Journal)> {
        let (checkpoint, journal) = Journal::open(folder)?;
        let (config, classes) = (journal.config.clone(), journal.classes.clone());
        Ok((Self { path: folder.to_owned(), source: Source::Run(checkpoint), config, classes }, journal))
    }

    /// Whether it holds a classifier.
    pub fn classifies(&self) -> bool {
        self.config.classifier.is_some()
    }

    /// Changes how its diffusion experts are sampled, by `KEY=VALUE` texts.
    pub fn with_sampler(self, assignments: &[String]) -> Result<Self> {
        if assignments.is_empty() {
            return Ok(self);
        }
        let overrides = Overrides::parse(assignments)?;
        if let Some((key, _)) = overrides.0.iter().find(|(key, _)| !SAMPLER.contains(&key.as_str())) {
            return Err(Error::setting(key, format!("only {} can change after training", SAMPLER.join(", "))));
        }
        let Some(trained) = &self.config.diffusion else {
            return Err(Error::file(&self.path, "has no diffusion experts, and so no sampler to change"));
        };
        let config = self.config.overridden(&overrides)?;
        let guides = config.diffusion.as_ref().is_some_and(|diffusion| diffusion.guidance > 0.0);
        for (key, _) in &overrides.0 {
            if trained.process != ProcessKind::Velocity && key != "diffusion.sampler_steps" {
                return Err(Error::setting(key, "applies only to models of the `velocity` process"));
            }
            if !trained.is_guided() && (key == "diffusion.coarse_guidance" || (key == "diffusion.guidance" && guides)) {
                return Err(Error::setting(key, "this model was trained with no guide: leave the key out"));
            }
        }
        Ok(Self { config, ..self })
    }

    /// The generative model.
    pub fn model(self, backend: &Backend) -> Result<Model> {
        let refusal =
            || Error::file(&self.path, "holds a classifier, which has no student and draws no images: use `predict`");
        if self.classifies() {
            return Err(refusal());
        }
        let (teacher, student) = self.restore(&Resources { backend: backend.clone(), ..Resources::default() })?;
        Ok(Model { teacher, student: student.ok_or_else(refusal)?, config: self.config })
    }

    /// The classifier.
    pub fn classifier(self, resources: &Resources) -> Result<Classifier> {
        if !self.classifies() {
            let problem =
                format!("was trained by {}, which learns no classes: train a `classifier`", self.config.method);
            return Err(Error::file(&self.path, problem));
        }
        Ok(Classifier { experts: self.restore(resources)?.0, config: self.config, classes: self.classes })
    }

    fn restore(&self, resources: &Resources) -> Result<(Mixture, Option<Box<dyn Student>>)> {
        match &self.source {
            Source::Run(checkpoint) => {
                let mut learner = self.config.reader(resources)?;
                checkpoint.restore(&mut learner).map(|()| learner.into_models())
            }
            Source::Export(state) => self.import(state, resources).map_err(|error| Error::file(&self.path, error)),
        }
    }

    fn import(&self, state: &State, resources: &Resources) -> Result<(Mixture, Option<Box<dyn Student>>)> {
        let config = &self.config;
        config.validate()?;
        let make = config.experts(resources)?;
        let load = |(id, seen): (ExpertId, u64)| {
            let mut expert = make(Seed::new(0))?;
            expert.load(&state.child(&format!("expert{id}")))?;
            Ok((id, seen, expert))
        };
        let experts = state.value::<Vec<_>>("experts")?.into_iter().map(load).collect::<Result<_>>()?;
        let mixture = Mixture::from_experts(experts, config.shape(), config.schedule.weighting)?;
        if self.classifies() {
            return Ok((mixture, None));
        }
        let mut student = config.new_student(Seed::new(0), &resources.backend)?;
        student.load(&state.child("student"))?;
        Ok((mixture, Some(Box::new(student))))
    }
}

/// The state of `model` once frozen, by way of a `copy` of its kind.
pub(crate) fn frozen(model: &dyn Expert, copy: &mut dyn Expert) -> Result<State> {
    copy.load(&model.save()?)?;
    copy.freeze()?;
    copy.save()
}

/// Writes the settings and the frozen experts, beside `rest`.
pub(crate) fn export(
    path: &Path,
    config: &Config,
    mixture: &Mixture,
    make: &ExpertFactory,
    mut rest: State,
) -> Result<()> {
    let experts: Vec<_> = mixture.trained().map(|member| (member.id(), member.seen())).collect();
    if experts.is_empty() {
        return Err(Error::input("no expert has seen an image yet, so there is nothing to export"));
    }
    for member in mixture.trained() {
        rest =
            rest.with_child(&format!("expert{}", member.id()), frozen(member.expert(), make(Seed::new(0))?.as_mut())?);
    }
    rest.with_value("experts", &experts)?.with_value("settings", config)?.write(path, KIND)
}
