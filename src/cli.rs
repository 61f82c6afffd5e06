//! The commands, and what they share.

mod detect;
mod files;
mod learn;
mod look;
mod measure;
mod predict;
mod settings;
mod signals;
mod student;
mod sweep;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use serde::Serialize;
use serde_json::Value;
pub use signals::STOPPED;
use signals::stop_on_signal;
use tfcl::Resources;
use tfcl::core::{Error, Result};
use tfcl::nn::Backend;

/// Task-free continual learning of images with a growing mixture of generative experts.
#[derive(Parser)]
#[command(version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Print the result as one JSON object.
    #[arg(long, global = true, help_heading = "Everywhere")]
    pub json: bool,
    #[command(flatten)]
    pub machine: Machine,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Device {
    /// The GPU that this build supports, if there is one, and else the CPU.
    Auto,
    /// Our CPU kernels.
    Cpu,
    /// The first NVIDIA GPU.
    Cuda,
    /// The first Apple GPU.
    Metal,
    /// The definitions that Metal runs, but on the CPU. It is slow, and for checking them.
    Portable,
}

#[derive(Args)]
#[command(next_help_heading = "Everywhere")]
pub struct Machine {
    /// Where to compute.
    #[arg(long, global = true, value_enum, default_value_t = Device::Auto)]
    device: Device,
    /// The folder of data sets and downloads [default: tfcl-data in your cache folder].
    #[arg(long, global = true, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The FID network's weights, as .pth or safetensors [default: pytorch-fid's file, downloaded once].
    #[arg(long, global = true, value_name = "FILE")]
    inception: Option<PathBuf>,
    /// The pretrained ViT's folder, if it is not where the settings say.
    #[arg(long, global = true, value_name = "DIR")]
    vit: Option<PathBuf>,
}

impl Machine {
    fn resources(&self, device: Device) -> Result<Resources> {
        let backend = match device {
            Device::Auto => Backend::auto(),
            Device::Cpu => Backend::Cpu,
            Device::Cuda => Backend::cuda()?,
            Device::Metal => Backend::metal()?,
            Device::Portable => Backend::Portable(tfcl::nn::candle::Device::Cpu),
        };
        let absolute = |path: &Option<PathBuf>| {
            path.as_ref().map(|path| std::path::absolute(path).map_err(Error::io(path))).transpose()
        };
        Ok(Resources {
            backend,
            data: absolute(&self.data)?,
            inception: absolute(&self.inception)?,
            vit: absolute(&self.vit)?,
        })
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Learn a stream, in a new folder.
    Train(learn::Train),
    /// Finish a run, or go on with new data.
    Resume(learn::Resume),
    /// Find a stream's shifts, without training.
    Detect(detect::Detect),
    /// Print a method's settings, as a file for --config.
    Config(settings::Show),
    /// Draw new images.
    Sample(look::Sample),
    /// Pass images through the student.
    Reconstruct(student::Reconstruct),
    /// Write the student's latents of images as a .npy file.
    Encode(student::Encode),
    /// Walk from some images to others in the student's latent space.
    Interpolate(student::Interpolate),
    /// Move an image along one direction of the student's latent space at a time.
    Traverse(student::Traverse),
    /// Label images with a classifier.
    Predict(predict::Predict),
    /// Write a run's models as one file, unless they reproduce their training images.
    Export(look::Export),
    /// Write a run's report.html from its last checkpoint.
    Report(measure::Report),
    /// Judge a run against test images.
    Eval(measure::Eval),
    /// Measure the FID between two sets of images.
    Fid(measure::Fid),
    /// Time a fixed workload.
    Bench(measure::Bench),
    /// Check every operation on a device against the CPU.
    Doctor(measure::Doctor),
    /// Run a grid of methods, streams, settings and seeds, and tabulate the results.
    Sweep(sweep::Sweep),
}

impl Command {
    pub fn run(self, machine: &Machine) -> Result<Reply> {
        let computes =
            !matches!(self, Self::Config(_) | Self::Report(_) | Self::Sweep(sweep::Sweep { slurm: true, .. }));
        let resources = &machine.resources(if computes { machine.device } else { Device::Cpu })?;
        match self {
            Self::Train(command) => command.run(resources),
            Self::Resume(command) => command.run(resources),
            Self::Detect(command) => command.run(resources),
            Self::Config(command) => command.run(),
            Self::Sample(command) => command.run(resources),
            Self::Reconstruct(command) => command.run(resources),
            Self::Encode(command) => command.run(resources),
            Self::Interpolate(command) => command.run(resources),
            Self::Traverse(command) => command.run(resources),
            Self::Predict(command) => command.run(resources),
            Self::Export(command) => command.run(resources),
            Self::Report(command) => command.run(),
            Self::Eval(command) => command.run(resources),
            Self::Fid(command) => command.run(resources),
            Self::Bench(command) => command.run(resources),
            Self::Doctor(command) => command.run(resources),
            Self::Sweep(command) => command.run(resources, &format!("{:?}", machine.device).to_lowercase()),
        }
    }
}

/// A command's result, for a program and for a person.
pub struct Reply {
    pub json: Value,
    pub text: String,
    pub status: u8,
}

impl Reply {
    fn new(result: impl Serialize, text: impl ToString) -> Result<Self> {
        Ok(Self { json: serde_json::to_value(result).map_err(Error::input)?, text: text.to_string(), status: 0 })
    }

    /// Adds the entries of the object `fields` to the JSON.
    fn with_fields(mut self, fields: Value) -> Self {
        if let (Value::Object(json), Value::Object(fields)) = (&mut self.json, fields) {
            json.extend(fields);
        }
        self
    }
}
