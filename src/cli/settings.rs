//! `config`, and the options that `train` and `detect` share.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;
use tfcl::config::{Overrides, Purpose, TriggerKind, UnusedSetting, read_toml};
use tfcl::core::{Error, Result};
use tfcl::text::{format_path, print_diagnostic};
use tfcl::{Config, Method, Preset, find_unchecked_threshold};

use super::Reply;

#[derive(Args)]
pub struct Settings {
    /// The settings to start from.
    #[arg(long, value_enum, default_value_t)]
    preset: Preset,
    /// A TOML file of settings that replace the preset's.
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// One setting, such as size=64 or budget=2; `tfcl config METHOD` lists them. May be repeated.
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl Settings {
    /// Returns the settings of `method`, and prints those that were given to no effect.
    pub fn resolve(&self, method: Method, purpose: Purpose) -> Result<(Config, Notices)> {
        let from_file = Overrides::of(&self.config.as_deref().map(read_toml).transpose()?.unwrap_or_default());
        let from_arguments = Overrides::parse(&self.set)?;
        let join = |first: &Overrides| Overrides([&first.0[..], &from_arguments.0].concat());
        let config = Config::new(method, self.preset).overridden(&join(&from_file))?;
        let chosen = join(&from_file.without_printed_values(&config)?);
        let notices = Notices {
            is_threshold_chosen: chosen.0.iter().any(|(key, _)| key == "trigger.threshold"),
            ..Notices::new(&config, config.find_unused(self.preset, &chosen, purpose)?)
        };
        Ok((config, notices))
    }
}

/// What the user is told about the settings: the trigger in use, and the keys that have no effect.
pub struct Notices {
    trigger_kind: TriggerKind,
    trigger_description: String,
    unused: Vec<UnusedSetting>,
    is_threshold_chosen: bool,
}

impl Notices {
    /// Prints `unused` at once, so that the user can stop a long run.
    pub fn new(config: &Config, unused: Vec<UnusedSetting>) -> Self {
        print_unused(&unused);
        let (trigger_kind, trigger_description) = (config.get_trigger_kind(), config.describe_trigger());
        Self { trigger_kind, trigger_description, unused, is_threshold_chosen: false }
    }

    /// Adds them to `reply`.
    pub fn annotate_reply(self, reply: Reply) -> Reply {
        let text = format!("trigger: {}\n{}", self.trigger_description, reply.text);
        Reply { text, ..reply }.with_fields(json!({"trigger": self.trigger_kind, "unused_settings": self.unused}))
    }

    /// [`Notices::annotate_reply`] for the run in `directory`. A fixed threshold that it never checked is an error if
    /// the user chose it in this command, and else an unused setting.
    pub fn annotate_run(mut self, directory: &Path, reply: Reply) -> Result<Reply> {
        let unchecked = find_unchecked_threshold(directory)?;
        if let Some(UnusedSetting { key, reason }) = unchecked.as_ref().filter(|_| self.is_threshold_chosen) {
            let saved = format!("The run is saved in {}, and can be extended", format_path(directory));
            return Err(Error::setting(key, format!("{reason}. {saved}")));
        }
        print_unused(unchecked.as_slice());
        self.unused.extend(unchecked);
        Ok(self.annotate_reply(reply))
    }
}

pub fn print_unused(unused: &[impl Display]) {
    unused.iter().for_each(|setting| print_diagnostic(format!("warning: {setting}")));
}

#[derive(Args)]
pub struct Source {
    /// `sample`, a benchmark such as split-mnist, a TOML description, or a comma-separated list of data set names,
    /// folders and .npy files.
    #[arg(long)]
    pub stream: String,
    /// The source of all randomness.
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
}

#[derive(Args)]
pub struct Show {
    /// Whose settings.
    method: Method,
    #[command(flatten)]
    settings: Settings,
}

impl Show {
    pub fn run(self) -> Result<Reply> {
        let (config, _) = self.settings.resolve(self.method, Purpose::Training)?;
        Reply::new(config.to_table()?, config.to_toml()?.trim_end())
    }
}
