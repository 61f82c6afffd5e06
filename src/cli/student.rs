//! `reconstruct`, `encode`, `interpolate` and `traverse`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;
use tfcl::core::check::within;
use tfcl::core::{Images, Result, Seed};
use tfcl::data::ImageSet;
use tfcl::data::output::{self, Overwrite};
use tfcl::experts::Objective;
use tfcl::pictures::COLUMNS;
use tfcl::text::print_diagnostic;
use tfcl::{Direction, Model, Resources};

use super::Reply;
use super::files::{Force, Output, Trained, expect_extension, has_extension, load, open, reply_written};

/// The rows of a traversal, unless latents are named.
const ROWS: usize = 8;

#[derive(Args)]
struct Input {
    /// A folder, an image, a .npy file, or a data set such as mnist:test.
    images: String,
    /// Only the first so many.
    #[arg(long)]
    count: Option<NonZeroUsize>,
}

impl Input {
    fn open(&self, out: &Path, model: &Model, resources: &Resources) -> Result<ImageSet> {
        Ok(open(&self.images, out, model, resources)?.first(self.count.map_or(usize::MAX, usize::from)))
    }
}

#[derive(Args)]
pub struct Reconstruct {
    #[command(flatten)]
    trained: Trained,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    output: Output,
}

impl Reconstruct {
    /// A grid shows each row of images above its reconstructions.
    pub fn run(self, resources: &Resources) -> Result<Reply> {
        let model = self.trained.load(resources)?;
        let set = self.input.open(&self.output.out, &model, resources)?;
        self.output.check(set.len(), &model)?;
        let images = load(&set)?;
        let copies = model.student.reconstruct(&images)?;
        if !has_extension(&self.output.out, "png") {
            return self.output.write(&copies, COLUMNS);
        }
        let (columns, mut rows) = (COLUMNS.min(images.len()), Images::empty(images.shape()));
        for row in images.batches(columns).zip(copies.batches(columns)).flat_map(<[Images; 2]>::from) {
            rows.append(&row)?;
            rows.append(&Images::new(row.shape(), vec![255; (columns - row.len()) * row.shape().values()])?)?;
        }
        self.output.write(&rows, columns)
    }
}

#[derive(Args)]
pub struct Encode {
    #[command(flatten)]
    trained: Trained,
    #[command(flatten)]
    input: Input,
    /// A .npy file (float32, one row an image, in the order that they are read).
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    force: Force,
}

impl Encode {
    /// A damaged file gets a row of NaN, so that the rows still line up with the files.
    pub fn run(self, resources: &Resources) -> Result<Reply> {
        let model = self.trained.load(resources)?;
        expect_extension(&self.out, "npy")?;
        let set = self.input.open(&self.out, &model, resources)?;
        let file = self.force.claim_file(&self.out, Overwrite::Own)?;
        let (width, shape) = (model.config.student.latents, set.shape());
        let (mut latents, mut waiting) = (Vec::new(), Images::empty(shape));
        // In a batch of one, the skipped files are those just before its image.
        for batch in set.batches(1) {
            let batch = batch?;
            if !batch.skipped.is_empty() || waiting.len() >= 256 {
                latents.extend(model.student.encode(&waiting.take_front(usize::MAX))?);
            }
            for file in &batch.skipped {
                print_diagnostic(format!("{file}; row {} is NaN", latents.len() / width));
                latents.extend(std::iter::repeat_n(f32::NAN, width));
            }
            waiting.append(&batch.images)?;
        }
        latents.extend(model.student.encode(&waiting)?);
        let count = latents.len() / width;
        file.write_with(|out| output::write_npy_f32(out, &[count, width], &latents))?;
        reply_written(&self.out, &format!("{count} x {width} latents to "), json!({"count": count, "latents": width}))
    }
}

#[derive(Args)]
pub struct Interpolate {
    #[command(flatten)]
    trained: Trained,
    /// Where each row starts: a folder, an image, a .npy file, or a data set such as mnist:test.
    from: String,
    /// Where it ends.
    to: String,
    /// Rows, at most. Their images are spread evenly over each side.
    #[arg(long, default_value_t = 8)]
    count: usize,
    /// Images in a row.
    #[arg(long, default_value_t = 10)]
    steps: usize,
    #[command(flatten)]
    output: Output,
}

impl Interpolate {
    pub fn run(self, resources: &Resources) -> Result<Reply> {
        let model = self.trained.load(resources)?;
        within("steps", self.steps, 2..=1000)?;
        let open_side = |spec| open(spec, &self.output.out, &model, resources);
        let (from, to) = (open_side(&self.from)?, open_side(&self.to)?);
        self.output.check(self.count.saturating_mul(self.steps), &model)?;
        let (from, to) = (load(&from.spread(self.count))?, load(&to.spread(self.count))?);
        let cycled = |images: &Images| images.select((0..from.len().max(to.len())).map(|i| i % images.len()));
        self.output.write(&model.interpolate(&cycled(&from), &cycled(&to), self.steps)?, self.steps)
    }
}

#[derive(Args)]
pub struct Traverse {
    #[command(flatten)]
    trained: Trained,
    /// A folder, an image, a .npy file, or a data set. The first image is varied.
    images: String,
    /// The latents to vary, one a row. By default the rows follow the eight directions in which the images differ most,
    /// or for a disentangled student the eight such latents.
    #[arg(long, value_delimiter = ',')]
    latents: Vec<usize>,
    /// Images in a row.
    #[arg(long, default_value_t = 9)]
    steps: usize,
    #[command(flatten)]
    output: Output,
}

impl Traverse {
    pub fn run(mut self, resources: &Resources) -> Result<Reply> {
        let model = self.trained.load(resources)?;
        within("steps", self.steps, 2..=1000)?;
        let set = open(&self.images, &self.output.out, &model, resources)?;
        self.output.check(self.steps, &model)?;
        let mut images = load(&set.spread(256))?;
        let mut principal = None;
        if self.latents.is_empty() {
            images.append(&model.teacher.sample(32_usize.saturating_sub(images.len()), Seed::new(0))?)?;
            let codes = model.student.encode(&images)?;
            if model.config.student.objective == Objective::Disentangle {
                self.latents = Direction::active_latents(codes.view()).into_iter().take(ROWS).collect();
            } else {
                principal = Some(Direction::principal(codes.view(), ROWS));
            }
        }
        let axes = self.latents.iter().map(|&latent| Direction::latent(latent, model.config.student.latents));
        let (directions, what) = match principal {
            Some(directions) => (directions, "the images' principal directions".to_owned()),
            None => (axes.collect::<Result<_>>()?, format!("latents {:?}", self.latents)),
        };
        let mut reply =
            self.output.write(&model.traverse(&images.slice(0..1), &directions, self.steps)?, self.steps)?;
        reply.text += &format!("; the rows vary {what}");
        reply.json["latents"] = json!(self.latents);
        Ok(reply)
    }
}
