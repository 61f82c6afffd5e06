//! `sweep`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::Ordering;

use clap::Args;
use serde_json::json;
use tfcl::Resources;
use tfcl::core::{Error, Result};
use tfcl::text::{format_path, print_diagnostic};

use super::files::Force;
use super::settings::print_unused;
use super::{Reply, STOPPED, stop_on_signal};

#[derive(Args)]
pub struct Sweep {
    /// The sweep's TOML file. Paths in it are taken from its folder.
    file: PathBuf,
    /// Submit the pending runs as a Slurm job array.
    #[arg(long)]
    pub slurm: bool,
    /// Run only the one with this name, as each job of the array does.
    #[arg(long, value_name = "NAME", conflicts_with = "slurm")]
    cell: Option<String>,
    #[command(flatten)]
    force: Force,
}

impl Sweep {
    /// `device` is as it was typed: the jobs of an array may have a GPU that this machine lacks.
    pub fn run(self, resources: &Resources, device: &str) -> Result<Reply> {
        let sweep = tfcl::sweep::Sweep::open(&self.file)?.with_force(self.force.is_set);
        let mut unused = sweep.get_unused_settings().to_vec();
        print_unused(&unused);
        sweep.check_tables()?;
        let (launcher, out) = (find_launcher()?, sweep.out().to_string_lossy());
        let folder = std::path::absolute(&self.file).map_err(Error::io(&self.file))?.with_file_name("");
        std::env::set_current_dir(&folder).map_err(Error::io(&folder))?;
        if self.cell.is_none() {
            sweep.archive_outdated_runs(resources)?;
        }
        if self.slurm {
            // The jobs do not get `--force`, so the tables must be tfcl's by the time that they run.
            self.force.is_set.then(|| sweep.tabulate()).transpose()?;
            if let Some(job) = sweep.submit(&launcher, &list_job_arguments(resources, device))? {
                let directory = format_path(sweep.out());
                let text = format!("submitted job array {job}; the tables in {directory} grow as its runs finish");
                let result =
                    json!({"out": out, "job": job, "pending": sweep.pending().len(), "unused_settings": unused});
                return Reply::new(result, text);
            }
        }
        let cells = self.cell.map_or_else(|| Ok(sweep.pending()), |name| sweep.cell(&name).map(|cell| vec![cell]))?;
        let (stop, mut failed) = (stop_on_signal()?, Vec::new());
        for (index, cell) in cells.iter().enumerate().take_while(|_| !stop.load(Ordering::Relaxed)) {
            print_diagnostic(format!("run {} of {}: {}", index + 1, cells.len(), cell.name));
            match sweep.run(cell, resources, &stop).and_then(|_| sweep.find_unchecked_threshold(cell)) {
                Ok(unchecked) => {
                    let unreported = unchecked.filter(|setting| !unused.contains(setting));
                    print_unused(unreported.as_slice());
                    unused.extend(unreported);
                }
                Err(error) => {
                    print_diagnostic(format!("error: {error}"));
                    failed.push(json!({"run": cell.name, "error": error.to_string()}));
                }
            }
        }
        let text = format!("{}\ntables: {}", sweep.tabulate()?, format_path(&sweep.out().join("results.{csv,md}")));
        let status = if stop.load(Ordering::Relaxed) { STOPPED } else { u8::from(!failed.is_empty()) };
        let result = json!({"out": out, "pending": sweep.pending().len(), "failed": failed, "unused_settings": unused});
        Ok(Reply { status, ..Reply::new(result, text)? })
    }
}

/// Returns the program that a job runs: the script that started this one, if it exported its path, or else this one.
fn find_launcher() -> Result<PathBuf> {
    let launcher = std::env::var_os("TFCL_LAUNCHER").filter(|path| !path.is_empty());
    launcher.map_or_else(std::env::current_exe, std::path::absolute).map_err(Error::input)
}

fn list_job_arguments(resources: &Resources, device: &str) -> Vec<OsString> {
    let paths = [
        ("--data=", Some(resources.data())),
        ("--inception=", resources.inception.clone()),
        ("--vit=", resources.vit.clone()),
    ];
    let options =
        paths.into_iter().filter_map(|(flag, path)| Some(OsString::from_iter([flag.into(), path?.into_os_string()])));
    options.chain([format!("--device={device}").into()]).collect()
}
