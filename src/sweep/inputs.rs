//! Finding the runs of a sweep whose stream has changed since they started.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use tfcl_core::{Error, Result, checkpoint, files};
use tfcl_data::{HashCache, ImageSet, Options, Scenario, TrackedScenario};

use super::{Cell, Sweep};
use crate::Resources;
use crate::run::{Journal, StreamOpener, compare_probes, lock};
use crate::text::{format_path, print_diagnostic};

/// The file in a run's directory that holds the content digest of its stream.
const DIGEST_FILE: &str = "inputs.digest";

impl Cell {
    fn get_stream_options(&self, resources: &Resources) -> Options {
        Options { data: resources.data(), size: self.config.size, seed: self.seed }
    }

    /// Returns a hash of the images, order, classes and segments of its stream, and of its test images.
    pub(super) fn compute_digest(&self, resources: &Resources) -> Result<String> {
        let scenario = Scenario::open(&self.stream, &self.get_stream_options(resources))?;
        Ok(format!("{:016x}", TrackedScenario::new(scenario, &HashCache::default())?.compute_content_digest()))
    }

    /// For the run in `directory`, which stores no digest: whether its stream is as it was, by all that the run does
    /// store. Its fingerprint covers the names and order of the files, and its probes some of their pixels.
    fn matches_run_without_digest(&self, directory: &Path, resources: &Resources) -> Result<bool> {
        let options = self.get_stream_options(resources);
        let journal = Journal::open(directory)?.1;
        let scenario = StreamOpener::new(directory, resources).open_as_format_1(&journal, &self.stream)?;
        let probes_match = compare_probes(directory, 0, &scenario);
        if !journal.legs.first().is_some_and(|leg| leg.matches(&scenario)) || probes_match == Some(false) {
            return Ok(false);
        }
        // If only some files are newer than the run, they were edited. If all are, they were copied, as the probes agree.
        let read_modified = |path: &Path| fs::metadata(path).and_then(|metadata| metadata.modified()).ok();
        let set = ImageSet::open(&self.stream, &options.data, Some(options.size))?;
        let times: Vec<_> = (0..set.len()).filter_map(|position| read_modified(&set.origin(position)?.0?)).collect();
        let finished = read_modified(&directory.join(checkpoint::FILE));
        let newer_count = times.iter().filter(|&&time| Some(time) > finished).count();
        Ok(newer_count == 0 || (newer_count == times.len() && probes_match.is_some()))
    }
}

impl Sweep {
    /// Renames the directory of each run whose stream has changed to `seed-N.outdated-K`, so that it is pending again.
    /// A run whose stream cannot be read is kept, with a warning.
    ///
    /// Paths in the streams are taken from the working directory.
    pub fn archive_outdated_runs(&self, resources: &Resources) -> Result<()> {
        let mut digests = HashMap::new();
        for cell in self.cells.iter().filter(|cell| self.has_run(cell)) {
            let digest = digests.entry((&cell.stream, cell.seed, cell.config.size)).or_insert_with(|| {
                let warn = |error: &Error| {
                    print_diagnostic(format!("warning: {error}; the runs on `{}` are kept", cell.stream))
                };
                cell.compute_digest(resources).inspect_err(warn).ok()
            });
            digest.as_ref().map_or(Ok(()), |digest| self.archive_if_outdated(cell, digest, resources))?;
        }
        Ok(())
    }

    pub(super) fn has_run(&self, cell: &Cell) -> bool {
        self.out.join(&cell.name).join(checkpoint::FILE).exists()
    }

    /// `digest` is that of the stream as it is now.
    pub(super) fn archive_if_outdated(&self, cell: &Cell, digest: &str, resources: &Resources) -> Result<()> {
        let directory = self.out.join(&cell.name);
        match fs::read_to_string(directory.join(DIGEST_FILE)) {
            Ok(stored) if stored == digest => return Ok(()),
            Err(_) if !self.has_run(cell) => return Ok(()),
            Err(_) if cell.matches_run_without_digest(&directory, resources)? => {
                return write_digest(&directory, digest);
            }
            _ => {}
        }
        let _lock = lock(&directory)?;
        let mut archives = (1..).map(|number| directory.with_added_extension(format!("outdated-{number}")));
        let archive: PathBuf = archives.find(|path| !path.exists()).unwrap_or_default();
        fs::rename(&directory, &archive).map_err(Error::io(&directory))?;
        print_diagnostic(format!("`{}` has changed, so its earlier run is now {}", cell.stream, format_path(&archive)));
        Ok(())
    }
}

pub(super) fn write_digest(run_directory: &Path, digest: &str) -> Result<()> {
    files::write_atomically(&run_directory.join(DIGEST_FILE), digest.as_bytes())
}
