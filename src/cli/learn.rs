//! `train` and `resume`.

use std::path::PathBuf;

use clap::Args;
use tfcl::config::Purpose;
use tfcl::core::{Error, Result};
use tfcl::run::{CONFIG_FILE, Summary};
use tfcl::text::{format_path, listed, print_diagnostic};
use tfcl::{Method, Resources, Run};

use super::files::reject_dash;
use super::settings::{Notices, Settings, Source};
use super::{Reply, STOPPED, stop_on_signal};

#[derive(Args)]
pub struct Train {
    /// What to train.
    method: Method,
    #[command(flatten)]
    source: Source,
    /// The run's folder, which must be new or empty [default: the first free runs/METHOD-N].
    #[arg(long, value_name = "RUN")]
    out: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
}

impl Train {
    pub fn run(self, resources: &Resources) -> Result<Reply> {
        let free = || (1..).map(|n| PathBuf::from(format!("runs/{}-{n}", self.method))).find(|path| !path.exists());
        let out = self.out.clone().or_else(free).unwrap_or_default();
        reject_dash(&out)?;
        let (config, notices) = self.settings.resolve(self.method, Purpose::Training)?;
        notices.annotate_run(&out, learn(Run::create(&out, config, &self.source.stream, self.source.seed, resources)?)?)
    }
}

#[derive(Args)]
pub struct Resume {
    /// The run's folder.
    run: PathBuf,
    /// A stream whose new images are learned after the rest.
    #[arg(long)]
    stream: Option<String>,
    /// Give up what is left of the earlier streams, if their files have gone.
    #[arg(long)]
    abandon: bool,
}

impl Resume {
    pub fn run(self, resources: &Resources) -> Result<Reply> {
        let mut run = Run::open(&self.run, resources)?;
        let config = &run.journal().config;
        let notices = Notices::new(config, config.find_edited(&self.run.join(CONFIG_FILE))?);
        if self.abandon {
            run.abandon();
        }
        if let Some(stream) = &self.stream {
            let is_extended = run.extend(stream)?;
            let new_count = run.journal().legs.last().filter(|_| is_extended).map_or(0, |leg| leg.length);
            print_diagnostic(format!("new images in `{stream}`: {new_count}"));
        }
        notices.annotate_run(&self.run, learn(run)?)
    }
}

fn learn(mut run: Run) -> Result<Reply> {
    let summary @ Summary { finished, images, skipped, experts, .. } = &run.learn(&*stop_on_signal()?)?;
    if *finished && *images == 0 && *skipped > 0 {
        return Err(Error::file(&summary.run, format!("learned nothing: all {skipped} files were damaged")));
    }
    let folder = format_path(&summary.run);
    let skipped = if *skipped > 0 { format!(", files skipped: {skipped}") } else { String::new() };
    let classes = match &summary.classes[..] {
        [] => String::new(),
        all => format!(", classes: {} ({})", all.len(), listed(all)),
    };
    let memorization = summary.memorization.map_or_else(String::new, |memorization| {
        let verdict = if memorization.memorized { "reproduces" } else { "does not reproduce" };
        format!("\nmemorisation: the model {verdict} its training images ({memorization})")
    });
    let text = match finished {
        true => format!(
            "images learned: {images}{skipped}, experts: {experts}{classes}{memorization}\nreport: {}",
            format_path(&summary.run.join("report.html"))
        ),
        false => format!("stopped after {images} images; go on with: tfcl resume {folder}"),
    };
    Ok(Reply { status: if *finished { 0 } else { STOPPED }, ..Reply::new(summary, text)? })
}
