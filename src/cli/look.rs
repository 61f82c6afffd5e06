//! `sample` and `export`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use tfcl::core::{Error, Result, Seed};
use tfcl::data::output::Overwrite;
use tfcl::{Memorization, Resources};

use super::Reply;
use super::files::{Force, Output, Trained, reply_written};

#[derive(Args)]
pub struct Sample {
    #[command(flatten)]
    trained: Trained,
    /// How many.
    #[arg(long, default_value_t = 64)]
    count: usize,
    /// The source of all randomness.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Draw from this expert alone.
    #[arg(long, value_name = "N")]
    expert: Option<usize>,
    /// Draw from the student.
    #[arg(long, conflicts_with = "expert")]
    student: bool,
    /// Another setting of the diffusion sampler, such as diffusion.guidance=1. May be repeated.
    #[arg(long, value_name = "KEY=VALUE", conflicts_with = "student")]
    set: Vec<String>,
    #[command(flatten)]
    output: Output,
}

impl Sample {
    pub fn run(self, resources: &Resources) -> Result<Reply> {
        let model = self.trained.open()?.with_sampler(&self.set)?.model(&resources.backend)?;
        let seed = Seed::new(self.seed);
        self.output.check(self.count, &model)?;
        let images = match self.expert {
            Some(id) => model.teacher.get(id)?.expert().sample(self.count, seed),
            None if self.student => model.student.sample(self.count, seed),
            None => model.teacher.sample(self.count, seed),
        };
        self.output.write(&images?, (self.count as f64).sqrt().ceil() as usize)
    }
}

#[derive(Args)]
pub struct Export {
    #[command(flatten)]
    trained: Trained,
    /// The safetensors file, which must not exist.
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Export a model although it reproduces its training images.
    #[arg(long)]
    allow_memorized: bool,
    #[command(flatten)]
    force: Force,
}

impl Export {
    pub fn run(self, resources: &Resources) -> Result<Reply> {
        let (file, stored) = (self.force.claim_file(&self.out, Overwrite::Never)?, self.trained.open()?);
        let memorization;
        if stored.classifies() {
            let classifier = stored.classifier(resources)?;
            memorization = self.check_memorization(classifier.measure_memorization()?)?;
            file.write_with(|out| classifier.export(out, resources))?;
        } else {
            let model = stored.model(&resources.backend)?;
            memorization = self.check_memorization(model.measure_memorization()?)?;
            file.write_with(|out| model.export(out))?;
        }
        let mut reply = reply_written(&self.out, "", json!({"memorization": memorization}))?;
        reply.text.extend(memorization.map(|memorization| format!("\nmemorisation: {memorization}")));
        Ok(reply)
    }

    fn check_memorization(&self, memorization: Option<Memorization>) -> Result<Option<Memorization>> {
        match memorization {
            Some(memorization) if memorization.memorized && !self.allow_memorized => Err(Error::file(
                &self.trained.run,
                format!(
                    "the model reproduces its training images ({memorization}), so anyone with the export could recover \
                     them. Train on more images, or pass `--allow-memorized`"
                ),
            )),
            _ => Ok(memorization),
        }
    }
}
