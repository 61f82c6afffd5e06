//! The starting settings of each method.

use tfcl_core::{Schedule, Weighting};
use tfcl_criteria::{CriterionSettings, Evidence};
use tfcl_distill::{Action, Distil, PruneSettings, Source};
use tfcl_experts::{DiffusionSettings, GanSettings, VaeSettings};

use super::{Config, Distance, Expansion, Keep, MemorySettings, Method, Preset, RunSettings};

impl Config {
    /// The settings of `method` in `preset`.
    pub fn new(method: Method, preset: Preset) -> Self {
        let parent = match (method.parent(), preset) {
            (Method::Classifier | Method::KiamVit | Method::Ranpac, _) => Self::classifying(method, preset),
            (parent, Preset::Default) => ours(parent),
            (parent, Preset::Quick) => quick(parent),
            (parent, Preset::Paper) => paper(parent),
        };
        parent.departing(method, preset)
    }
}

fn ours(method: Method) -> Config {
    let is_dedm = method == Method::Dedm;
    let diffuses = is_dedm || method == Method::KiamDdpm;
    let (updates, cooldown, min_updates) = match method {
        Method::KiamGan => (20.0, 1000, 4000),
        Method::KiamVae => (8.0, 500, 1500),
        _ => (12.5, 625, 1500),
    };
    // KIAM is judged by its student, which beside a diffusion expert costs little.
    let (student_updates, final_student_updates) = match method {
        Method::KiamDdpm => (7.5, 7500),
        Method::Dedm => (2.5, 2500),
        _ => (2.0, 2000),
    };
    Config {
        method,
        size: 32,
        budget: 1.0,
        shuffle: false,
        expansion: Expansion::Criterion,
        criterion: Distance::Shift,
        pruning_criterion: Distance::Frechet,
        trigger: if is_dedm {
            CriterionSettings { threshold: CriterionSettings::default().threshold, ..CriterionSettings::dedm(0.0) }
        } else {
            CriterionSettings { evidence: evidence(method), ..CriterionSettings::default() }
        },
        pruning: PruneSettings { merge_updates: min_updates, ..PruneSettings::default() },
        memory: MemorySettings { kind: Keep::Mixed, capacity: if is_dedm { 2000 } else { 5000 } },
        schedule: Schedule {
            updates,
            cooldown,
            min_updates,
            replay: if diffuses { 1000 } else { 4000 },
            student_updates,
            final_student_updates,
            ..Schedule::default()
        },
        gan: (method == Method::KiamGan).then(GanSettings::default),
        vae: (method == Method::KiamVae).then(VaeSettings::default),
        diffusion: diffuses.then(DiffusionSettings::default),
        classifier: None,
        student: VaeSettings::student(),
        distillation: Distil { source: if is_dedm { Source::TinyMemories } else { Source::Samples }, after_experts: 0 },
        run: RunSettings { checkpoint_seconds: 60.0, probe: 256, show_private_images: false },
    }
}

/// Sampling a diffusion model is too slow for every check (KIAM Eq. 21).
fn evidence(method: Method) -> Evidence {
    if method == Method::KiamDdpm { Evidence::TinyMemory } else { Evidence::Samples }
}

fn quick(method: Method) -> Config {
    let mut config = ours(method);
    config.budget = if config.diffusion.is_some() { 0.3 } else { 0.4 };
    config.schedule.replay /= 2;
    config.run.probe /= 2;
    config.diffusion.iter_mut().for_each(|diffusion| diffusion.width = 32);
    config
}

fn paper(method: Method) -> Config {
    let (ours, is_dedm) = (ours(method), method == Method::Dedm);
    // One epoch over the memory for each batch, or for a diffusion model about 190 updates.
    let epoch = ours.memory.capacity.div_ceil(ours.schedule.batch) as f64;
    Config {
        criterion: if is_dedm { Distance::Js } else { Distance::Fid },
        pruning_criterion: if is_dedm { Distance::Js } else { Distance::Latents },
        trigger: if is_dedm {
            CriterionSettings::dedm(30.0)
        } else {
            CriterionSettings { evidence: evidence(method), ..CriterionSettings::kiam(150.0) }
        },
        pruning: PruneSettings {
            action: Action::Discard,
            max_experts: 7,
            at_end: is_dedm,
            samples: if is_dedm { 0 } else { 1000 },
            ..PruneSettings::default()
        },
        schedule: Schedule {
            updates: if ours.diffusion.is_some() { 190.0 } else { epoch },
            replay: if ours.diffusion.is_some() { 1000 } else { 0 },
            student_updates: epoch,
            final_student_updates: if is_dedm { 10_000 } else { 0 },
            weighting: Weighting::Uniform,
            ..Schedule::default()
        },
        gan: ours.gan.as_ref().map(|_| GanSettings::paper()),
        vae: ours.vae.as_ref().map(|_| VaeSettings::paper()),
        diffusion: ours.diffusion.as_ref().map(|_| DiffusionSettings::paper()),
        student: VaeSettings::paper_student(),
        memory: MemorySettings { kind: Keep::Fifo, ..ours.memory },
        ..ours
    }
}
