//! Saving a learner to a folder, so that it goes on with the same bits.
//!
//! `checkpoint.safetensors` holds all that changes from batch to batch, and lists the frozen experts. Each of those is
//! written once, to `experts/ID-CHECKSUM.safetensors`. The list is replaced last and atomically, so a crash at any
//! moment leaves the previous checkpoint whole.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::mixture::Record;
use crate::{Error, ExpertId, Learner, Result, State, format};

/// The version of every file that tfcl writes through [`State::write`].
pub const FORMAT_VERSION: u32 = 2;
/// The name of a checkpoint's main file.
pub const FILE: &str = "checkpoint.safetensors";
const EXPERTS: &str = "experts";

fn expert_path(folder: &Path, (id, checksum): (ExpertId, u32)) -> PathBuf {
    folder.join(EXPERTS).join(format!("{id}-{checksum:08x}.safetensors"))
}

/// Saves `learner` in `folder`, with `extra` state of the caller's own. The subfolder `experts` is the checkpoint's.
pub fn save(folder: &Path, learner: &Learner, extra: State) -> Result<()> {
    let mut frozen = Vec::new();
    for member in learner.mixture().frozen() {
        let known = member.checksum.get().map(|&checksum| (member.id(), checksum));
        if let Some(name) = known.filter(|&name| expert_path(folder, name).exists()) {
            frozen.push(name);
            continue;
        }
        let state = member.save()?;
        // A migrated expert's checksum can differ from that of the file that it was read from.
        let name = (member.id(), state.checksum());
        member.checksum.get_or_init(|| name.1);
        state.write(&expert_path(folder, name), "expert")?;
        frozen.push(name);
    }
    let state = State::new().with_child("learner", learner.save_live()?).with_child("extra", extra);
    state.with_value("frozen", &frozen)?.write(&folder.join(FILE), "checkpoint")?;

    let listed: Vec<_> = frozen.into_iter().map(|name| expert_path(folder, name)).collect();
    for path in fs::read_dir(folder.join(EXPERTS)).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if is_expert_file(&path) && !listed.contains(&path) {
            fs::remove_file(&path).map_err(Error::io(&path))?;
        }
    }
    Ok(())
}

/// Whether [`save`] could have written `path`, whole or in part.
fn is_expert_file(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let stem = name.trim_end_matches(".partial").trim_end_matches(".tfcl").strip_suffix(".safetensors");
    stem.and_then(|stem| stem.split_once('-')).is_some_and(|(id, sum)| {
        id.parse::<ExpertId>().is_ok() && sum.len() == 8 && u32::from_str_radix(sum, 16).is_ok()
    })
}

/// A checkpoint that has been read and checked, ready to be put into a learner.
#[derive(Debug)]
pub struct Checkpoint {
    folder: PathBuf,
    state: State,
    format: u32,
}

impl Checkpoint {
    /// Reads the checkpoint in `folder`.
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        let (state, format) = State::read_with_format(&path, "checkpoint")?;
        let state = format::migrate_checkpoint(state, format).map_err(|error| Error::file(path, error))?;
        Ok(Self { folder: folder.to_owned(), state, format })
    }

    /// Returns the format version that it was written in. [`Checkpoint::extra`] is the caller's to migrate.
    pub fn get_format(&self) -> u32 {
        self.format
    }

    /// The `extra` that was given to [`save`].
    pub fn extra(&self) -> State {
        self.state.child("extra")
    }

    /// Returns the number of images learned, and the number that each trained expert has seen. It builds no model.
    pub fn count_images(&self) -> Result<(u64, BTreeMap<ExpertId, u64>)> {
        let learner = self.state.child("learner");
        let mut records = vec![learner.value::<Record>("active.record")?];
        for name in self.state.value::<Vec<_>>("frozen")? {
            records.push(self.read_expert(name)?.value("record")?);
        }
        let trained = records.iter().filter(|record| record.seen > 0).map(|record| (record.id, record.seen));
        Ok((Learner::read_learned_count(&learner)?, trained.collect()))
    }

    /// Puts the saved run into `learner`, which must be made of the same parts, schedule and seed.
    pub fn restore(&self, learner: &mut Learner) -> Result<()> {
        let main = self.folder.join(FILE);
        let mut members = Vec::new();
        for name in self.state.value::<Vec<(ExpertId, u32)>>("frozen").map_err(|e| Error::file(&main, e))? {
            let member = learner.load_member(&self.read_expert(name)?);
            let member = member.map_err(|error| Error::file(expert_path(&self.folder, name), error))?;
            member.checksum.get_or_init(|| name.1);
            members.push(member);
        }
        learner.load_live(&self.state.child("learner"), members).map_err(|e| Error::file(&main, e))
    }

    fn read_expert(&self, name: (ExpertId, u32)) -> Result<State> {
        let path = expert_path(&self.folder, name);
        let (state, format) = State::read_with_format(&path, "expert")?;
        if state.checksum() != name.1 {
            return Err(Error::file(path, "is not the expert that the checkpoint lists"));
        }
        format::migrate_record(state, "record", format).map_err(|error| Error::file(path, error))
    }
}
