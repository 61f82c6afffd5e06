//! A grid of runs, and a table of their results.

mod inputs;
mod slurm;
mod table;

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use tfcl_core::cancellation::run_cancellable;
use tfcl_core::{Error, Result, files};
use toml::{Table, Value};

use crate::config::{Overrides, Purpose, UnusedSetting, read_toml};
use crate::eval::{EvalSettings, Judgement};
use crate::{Config, Method, Preset, Resources, Run};

/// The most runs of one sweep.
const MOST_CELLS: usize = 10_000;
const RESULT: &str = "result.json";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SweepFile {
    out: Option<PathBuf>,
    methods: Vec<Method>,
    streams: Vec<String>,
    seeds: Option<Vec<u64>>,
    #[serde(default)]
    preset: Preset,
    #[serde(default)]
    set: Table,
    #[serde(default, rename = "for")]
    set_for: HashMap<Method, Table>,
    #[serde(default)]
    grid: Table,
    #[serde(default)]
    eval: EvalSettings,
    #[serde(default)]
    slurm: Vec<String>,
}

impl SweepFile {
    /// What is set for every run, then for the method whose networks `method` shares, then for itself. A baseline
    /// inherits none of the keys in which it departs, as they are its policy.
    fn overrides(&self, method: Method) -> Result<Overrides> {
        let section = |method| self.set_for.get(&method).map(Overrides::of).unwrap_or_default().0;
        let mut overrides = Overrides::of(&self.set);
        if method != method.parent() {
            let preset = |method| Config::new(method, self.preset).to_table().map(|table| Overrides::of(&table).0);
            let (own, parents) = (preset(method)?, preset(method.parent())?);
            let departs = |key: &String| parents.iter().any(|setting| setting.0 == *key && !own.contains(setting));
            overrides.0.extend(section(method.parent()).into_iter().filter(|(key, _)| !departs(key)));
        }
        overrides.0.extend(section(method));
        Ok(overrides)
    }
}

/// Returns the checksum in the name of a run's directory. `run.show_private_images` counts only if it is set, so that
/// stored runs without that key keep their names.
fn compute_settings_checksum(config: &Config, stream: &str) -> Result<u32> {
    Ok(crc32c::crc32c((config.to_toml()?.replace("show_private_images = false\n", "") + stream).as_bytes()))
}

/// One run of a sweep.
#[derive(Clone, Debug)]
pub struct Cell {
    /// Its folder within the sweep's. The name holds a checksum of the stream and the settings, so that a changed
    /// sweep never takes an old run for its own.
    pub name: String,
    /// What sets its row apart: the method, the stream and each value of the grid.
    row: Vec<String>,
    stream: String,
    seed: u64,
    config: Config,
}

/// A setting of a sweep that has no effect on some runs of one method.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct UnusedInSweep {
    /// The method's name.
    pub method: String,
    /// The key and the reason.
    #[serde(flatten)]
    pub setting: UnusedSetting,
}

impl fmt::Display for UnusedInSweep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "for {}, {}", self.method, self.setting)
    }
}

#[derive(Serialize, Deserialize)]
struct Outcome {
    settings: EvalSettings,
    evaluation: Json,
}

/// Every combination of some methods, streams, settings and seeds.
#[derive(Debug)]
pub struct Sweep {
    file: PathBuf,
    out: PathBuf,
    keys: Vec<String>,
    cells: Vec<Cell>,
    eval: EvalSettings,
    slurm: Vec<String>,
    unused: Vec<UnusedInSweep>,
    force: bool,
}

impl Sweep {
    /// Reads a sweep's file, and checks the settings of every run in it.
    pub fn open(path: &Path) -> Result<Self> {
        let file: SweepFile = read_toml(path)?;
        let is_used = |named: &Method| file.methods.iter().any(|method| [*method, method.parent()].contains(named));
        if let Some(named) = file.set_for.keys().find(|named| !is_used(named)) {
            return Err(Error::file(path, format!("`for.{named}` applies to none of `methods`")));
        }
        let (grid, seeds) = (Overrides::of(&file.grid).0, file.seeds.clone().unwrap_or_else(|| vec![0]));
        let lists = grid.iter().map(|(key, values)| {
            values.as_array().ok_or_else(|| Error::file(path, format!("`grid.{key}` must be a list")))
        });
        let lists = lists.collect::<Result<Vec<_>>>()?;
        let sizes = lists.iter().map(|list| list.len()).chain([file.methods.len(), file.streams.len(), seeds.len()]);
        let count = sizes.fold(1, usize::saturating_mul);
        if !(1..=MOST_CELLS).contains(&count) {
            return Err(Error::file(path, format!("describes {count} runs, and a sweep has from 1 to {MOST_CELLS}")));
        }
        let choices = lists.iter().fold(vec![Vec::new()], |choices: Vec<Vec<Value>>, list| {
            choices
                .iter()
                .flat_map(|choice| list.iter().map(move |value| [&choice[..], std::slice::from_ref(value)].concat()))
                .collect()
        });
        let (keys, mut cells): (Vec<_>, Vec<Cell>) = (grid.iter().map(|(key, _)| key.clone()).collect(), Vec::new());
        let mut unused = BTreeSet::new();
        for (&method, stream) in
            file.methods.iter().flat_map(|method| file.streams.iter().map(move |stream| (method, stream)))
        {
            let shared = file.overrides(method)?;
            for choice in &choices {
                let mut overrides = shared.clone();
                overrides.0.extend(keys.iter().cloned().zip(choice.iter().cloned()));
                let config = Config::new(method, file.preset)
                    .overridden(&overrides)
                    .and_then(|config| file.eval.validate(config.classifier.is_some()).map(|()| config))
                    .map_err(|e| Error::file(path, format!("for {method}, {e}")))?;
                let mut settings = config.find_unused(file.preset, &overrides, Purpose::Training)?;
                settings.extend(UnusedSetting::find_in_evaluation(&file.eval, config.classifier.is_some()));
                unused
                    .extend(settings.into_iter().map(|setting| UnusedInSweep { method: method.to_string(), setting }));
                let checksum = compute_settings_checksum(&config, stream)?;
                let slug: String =
                    stream.chars().take(40).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
                let values = choice.iter().map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
                let row: Vec<_> = [method.to_string(), stream.clone()].into_iter().chain(values).collect();
                for &seed in &seeds {
                    let name = format!("{method}-{slug}-{checksum:08x}/seed-{seed}");
                    if cells.iter().any(|cell| cell.name == name) {
                        return Err(Error::file(path, format!("lists one run twice: {}, seed {seed}", row.join(", "))));
                    }
                    cells.push(Cell { name, row: row.clone(), stream: stream.clone(), seed, config: config.clone() });
                }
            }
        }
        let path = std::path::absolute(path).map_err(Error::io(path))?;
        let out = file.out.map_or_else(|| path.with_extension("runs"), |out| path.with_file_name("").join(out));
        let unused = unused.into_iter().collect();
        Ok(Self { file: path, out, keys, cells, eval: file.eval, slurm: file.slurm, unused, force: false })
    }

    /// With `force`, its tables and job scripts replace files that tfcl did not write.
    #[must_use]
    pub fn with_force(self, force: bool) -> Self {
        Self { force, ..self }
    }

    /// Returns the settings of its file that have no effect.
    pub fn get_unused_settings(&self) -> &[UnusedInSweep] {
        &self.unused
    }

    /// Returns the threshold of a finished run if it was never compared with anything.
    pub fn find_unchecked_threshold(&self, cell: &Cell) -> Result<Option<UnusedInSweep>> {
        let setting = crate::find_unchecked_threshold(&self.out.join(&cell.name))?;
        Ok(setting.map(|setting| UnusedInSweep { method: cell.config.method.to_string(), setting }))
    }

    /// The folder of its runs and tables.
    pub fn out(&self) -> &Path {
        &self.out
    }

    /// The runs that have no result yet.
    pub fn pending(&self) -> Vec<&Cell> {
        self.cells.iter().filter(|cell| self.result(cell).is_none()).collect()
    }

    /// The run called `name`.
    pub fn cell(&self, name: &str) -> Result<&Cell> {
        let cell = self.cells.iter().find(|cell| cell.name == name);
        cell.ok_or_else(|| Error::file(&self.file, format!("has no run called {name}: it may have changed since")))
    }

    /// Starts or resumes one run and evaluates it, anew if its stream has changed. Says whether it got to the end before `stop` was set.
    ///
    /// Paths in its stream are taken from the working directory.
    pub fn run(&self, cell: &Cell, resources: &Resources, stop: &AtomicBool) -> Result<bool> {
        let folder = self.out.join(&cell.name);
        let digest = cell.compute_digest(resources)?;
        self.archive_if_outdated(cell, &digest, resources)?;
        let (resumed, start) = (self.has_run(cell), Instant::now());
        let mut run = match resumed {
            true => Run::open(&folder, resources)?,
            false => Run::create(&folder, cell.config.clone(), &cell.stream, cell.seed, resources)?,
        };
        inputs::write_digest(&folder, &digest)?;
        if !run.learn(stop)?.finished {
            return Ok(false);
        }
        let earlier = || self.outcome(cell)?.evaluation["minutes"].as_f64();
        let minutes = if resumed { earlier() } else { Some(start.elapsed().as_secs_f64() / 60.0) };
        let mut evaluation = match run_cancellable(stop, || Judgement::of(&folder, self.eval, resources)) {
            Err(Error::Cancelled) => return Ok(false),
            judgement => serde_json::to_value(judgement?).map_err(Error::input)?,
        };
        if evaluation["held_out"] == false {
            evaluation["training_accuracy"] = evaluation["accuracy"].take();
        }
        evaluation["minutes"] = minutes.into();
        let outcome = serde_json::to_vec_pretty(&Outcome { settings: self.eval, evaluation }).map_err(Error::input)?;
        files::write_atomically(&folder.join(RESULT), &outcome).map(|()| true)
    }

    fn outcome(&self, cell: &Cell) -> Option<Outcome> {
        serde_json::from_slice(&std::fs::read(self.out.join(&cell.name).join(RESULT)).ok()?).ok()
    }

    fn result(&self, cell: &Cell) -> Option<Json> {
        self.outcome(cell).filter(|outcome| outcome.settings == self.eval).map(|outcome| outcome.evaluation)
    }
}
