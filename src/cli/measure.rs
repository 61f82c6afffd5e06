//! `report`, `eval`, `fid`, `bench` and `doctor`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use tfcl::bench::{Variant, Workload};
use tfcl::config::UnusedSetting;
use tfcl::core::Result;
use tfcl::core::cancellation::run_cancellable;
use tfcl::data::output::Overwrite;
use tfcl::eval::{self, EvalSettings, Judgement};
use tfcl::nn::doctor;
use tfcl::{Resources, report};

use super::files::{Force, expect_extension, reply_written};
use super::settings::print_unused;
use super::{Reply, stop_on_signal};

#[derive(Args)]
pub struct Report {
    /// The run's folder.
    run: PathBuf,
    #[command(flatten)]
    force: Force,
}

impl Report {
    pub fn run(self) -> Result<Reply> {
        reply_written(&report::write_forced(&self.run, self.force.is_set)?, "", json!({}))
    }
}

#[derive(Args)]
pub struct Eval {
    /// The run's folder.
    run: PathBuf,
    #[command(flatten)]
    settings: EvalSettings,
}

impl Eval {
    pub fn run(self, resources: &Resources) -> Result<Reply> {
        let evaluation = run_cancellable(&*stop_on_signal()?, || Judgement::of(&self.run, self.settings, resources))?;
        let unused = UnusedSetting::find_in_evaluation(&self.settings, matches!(evaluation, Judgement::Classes(_)));
        print_unused(unused.as_slice());
        Ok(Reply::new(&evaluation, &evaluation)?.with_fields(json!({"unused_settings": unused.as_slice()})))
    }
}

#[derive(Args)]
pub struct Fid {
    /// The real images: a directory, an archive, an array, a data set such as mnist:test, or pytorch-fid's .npz statistics.
    a: String,
    /// The images to judge, in any of the same forms.
    #[arg(required_unless_present = "save_stats", conflicts_with = "save_stats")]
    b: Option<String>,
    /// Write A's statistics to this .npz file instead.
    #[arg(long, value_name = "FILE")]
    save_stats: Option<PathBuf>,
    /// Only the first so many images of each side. Of a folder of class folders, those may all be one class.
    #[arg(long)]
    count: Option<usize>,
    /// First crop and resize both sides to this many pixels, as training does. Without it, each image is stretched
    /// whole to the network's input, as in pytorch-fid. Either way, ICC profiles are converted to sRGB.
    #[arg(long)]
    size: Option<usize>,
    #[command(flatten)]
    force: Force,
}

impl Fid {
    pub fn run(self, resources: &Resources) -> Result<Reply> {
        if let Some(out) = self.save_stats {
            expect_extension(&out, "npz")?;
            let file = self.force.claim_file(&out, Overwrite::Own)?;
            let statistics = eval::statistics(&self.a, self.count, self.size, resources)?;
            file.write_with(|out| statistics.write_npz(out))?;
            return reply_written(&out, "", json!({"n": statistics.count()}));
        }
        let comparison = eval::compare([&self.a, &self.b.unwrap_or_default()], self.count, self.size, resources)?;
        Reply::new(&comparison, &comparison)
    }
}

#[derive(Args)]
pub struct Bench {
    /// The workload.
    name: Workload,
    #[command(flatten)]
    variant: Variant,
}

impl Bench {
    pub fn run(self, resources: &Resources) -> Result<Reply> {
        let timing = self.name.time(self.variant, &resources.backend)?;
        Reply::new(&timing, format!("{:.6} seconds, {} parameters", timing.seconds, timing.parameters))
    }
}

#[derive(Args)]
pub struct Doctor;

impl Doctor {
    pub fn run(self, resources: &Resources) -> Result<Reply> {
        let (device, checks) = (resources.backend.name(), doctor::examine(&resources.backend));
        let failed: Vec<_> = checks.iter().filter(|check| !check.ok).map(|check| format!("FAILED {check}\n")).collect();
        let text =
            format!("{}{device}: {} of {} checks passed", failed.concat(), checks.len() - failed.len(), checks.len());
        let reply = Reply::new(json!({"ok": failed.is_empty(), "device": device, "checks": checks}), text)?;
        Ok(Reply { status: (!failed.is_empty()).into(), ..reply })
    }
}
