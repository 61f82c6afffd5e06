//! A run's two logs: events as lines of JSON, and the same numbers for TensorBoard.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Value, json};
use tfcl_core::{Error, Event, Images, Losses, Result};
use tfcl_data::Skipped;

use super::{Journal, Rollback, tensorboard};
use crate::text::print_diagnostic;

/// The name of a run's event log.
pub const EVENTS: &str = "events.jsonl";
/// The kinds of line that the run writes, and not the learner, when nothing is wrong with the log.
const RUN_EVENTS: [&str; 2] = ["skipped", "rolled-back"];

/// Passes each of the learner's events, up to the checkpoint of `journal`, to `take`. Returns whether those were all:
/// false if the log is or once was missing, truncated or damaged.
pub(crate) fn read_events(folder: &Path, journal: &Journal, mut take: impl FnMut(Event)) -> Result<bool> {
    let (path, length) = (folder.join(EVENTS), journal.log_length);
    let mut reader = match File::open(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(length == 0),
        file => BufReader::new(file.map_err(Error::io(&path))?.take(length)),
    };
    let mut is_complete = true;
    for line in reader.by_ref().split(b'\n') {
        let line = line.map_err(Error::io(&path))?;
        match serde_json::from_slice(&line) {
            Ok(event) => take(event),
            Err(_) => {
                let value = serde_json::from_slice::<Value>(&line).unwrap_or_default();
                is_complete &= value["event"].as_str().is_some_and(|kind| RUN_EVENTS.contains(&kind));
            }
        }
    }
    Ok(is_complete && reader.get_ref().limit() == 0)
}

/// Both logs are unbuffered, so that they can be followed as they grow.
pub struct Log {
    events_path: PathBuf,
    events: File,
    board: tensorboard::Writer,
}

impl Log {
    /// Opens the logs in `folder` at the checkpoint of `journal`, when `learned` images had been learned.
    pub fn open(folder: &Path, journal: &Journal, learned: u64) -> Result<Self> {
        let (events_path, length) = (folder.join(EVENTS), journal.log_length);
        let open = || {
            let mut file = File::options().create(true).write(true).truncate(false).open(&events_path)?;
            file.set_len(length.min(file.metadata()?.len()))?;
            file.seek(SeekFrom::End(0)).map(|end| (file, end))
        };
        let (events, end) = open().map_err(Error::io(&events_path))?;
        let mut log = Self { events_path, events, board: tensorboard::Writer::new(folder, learned) };
        if end < length {
            let path = log.events_path.display();
            print_diagnostic(format!(
                "warning: {path} has {end} of its {length} bytes; figures that need it are absent"
            ));
            // The file may end within a line.
            log.write_text(if end > 0 { "\n" } else { "" })?;
            log.line(&json!({"event": "lost", "at": learned}))?;
        }
        Ok(log)
    }

    pub fn event(&mut self, event: &Event) -> Result<()> {
        let tagged = |group: &str, losses: &Losses| {
            losses.iter().map(|(name, &value)| (format!("{group}/{name}"), value)).collect::<Vec<_>>()
        };
        match event {
            Event::Trained { at, expert, losses, student_losses } => {
                let active = vec![("trigger/active expert".to_owned(), *expert as f32)];
                self.scalars(*at, [tagged("expert", losses), tagged("student", student_losses), active].concat())?;
            }
            Event::Scored { arrived, score } => {
                let values = [("trigger/score", score.value), ("trigger/threshold", score.threshold)];
                self.scalars(*arrived, values.map(|(tag, value)| (tag.to_owned(), value as f32)))?;
            }
            _ => {}
        }
        self.line(event)
    }

    pub fn skipped(&mut self, file: &Skipped) -> Result<()> {
        self.line(&json!({"event": "skipped", "file": file.path.display().to_string(), "reason": file.reason}))
    }

    pub fn write_rollback(&mut self, rollback: &Rollback) -> Result<()> {
        #[derive(Serialize)]
        #[serde(tag = "event", rename = "rolled-back")]
        struct Line<'a> {
            #[serde(flatten)]
            rollback: &'a Rollback,
        }
        self.line(&Line { rollback })
    }

    pub fn scalars(&mut self, at: u64, values: impl IntoIterator<Item = (String, f32)>) -> Result<()> {
        self.board.write_scalars(at, values)
    }

    pub fn picture(&mut self, at: u64, tag: &str, picture: &Images, png: &[u8]) -> Result<()> {
        self.board.write_picture(at, tag, picture.shape(), png)
    }

    /// Puts both logs on the disk, and returns the length of the event log.
    pub fn sync(&mut self) -> Result<u64> {
        self.board.sync()?;
        self.events.sync_data().and_then(|()| self.events.stream_position()).map_err(Error::io(&self.events_path))
    }

    fn line(&mut self, value: &impl Serialize) -> Result<()> {
        self.write_text(&(serde_json::to_string(value).map_err(Error::input)? + "\n"))
    }

    fn write_text(&mut self, text: &str) -> Result<()> {
        self.events.write_all(text.as_bytes()).map_err(Error::io(&self.events_path))
    }
}
