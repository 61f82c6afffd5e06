//! TensorBoard's format: `Event` protocol buffers, each framed by its length and two checksums.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use prost::Message;
use tfcl_core::{Error, Result, Shape, files};

const DIRECTORY: &str = "tensorboard";
/// The name of a run's first file. Later ones add a number, so that they sort after it.
const FIRST_FILE: &str = "events.out.tfevents.tfcl";
/// `SessionLog.START`.
const SESSION_START: i32 = 1;

#[derive(Message)]
struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(uint64, tag = "2")]
    step: u64,
    #[prost(string, optional, tag = "3")]
    file_version: Option<String>,
    #[prost(message, optional, tag = "5")]
    summary: Option<Summary>,
    #[prost(message, optional, tag = "7")]
    session_log: Option<SessionLog>,
}

#[derive(Message)]
struct SessionLog {
    #[prost(int32, tag = "1")]
    status: i32,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    values: Vec<Value>,
}

#[derive(Message)]
struct Value {
    #[prost(string, tag = "1")]
    tag: String,
    #[prost(float, optional, tag = "2")]
    number: Option<f32>,
    #[prost(message, optional, tag = "4")]
    image: Option<Image>,
}

#[derive(Message)]
struct Image {
    #[prost(uint64, tag = "1")]
    height: u64,
    #[prost(uint64, tag = "2")]
    width: u64,
    #[prost(uint64, tag = "3")]
    channels: u64,
    #[prost(bytes, tag = "4")]
    png: Vec<u8>,
}

fn encode_record(event: Event) -> Vec<u8> {
    let wall_time = SystemTime::now().duration_since(UNIX_EPOCH).map_or(1.0, |time| time.as_secs_f64());
    let body = Event { wall_time, ..event }.encode_to_vec();
    let checksum = |bytes: &[u8]| crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes();
    let length = (body.len() as u64).to_le_bytes();
    [&length[..], &checksum(&length), &body, &checksum(&body)].concat()
}

/// Writes one new file, which it creates with the first summary.
///
/// A running TensorBoard keeps its offset in each file, so no file is ever truncated or reopened. Instead a file starts
/// with a session's start, on which TensorBoard discards what earlier files hold from that step on.
pub struct Writer {
    directory: PathBuf,
    start_step: u64,
    file: Option<File>,
}

impl Writer {
    /// For a run that continues from a checkpoint at which `learned` images had been learned.
    pub fn new(run_directory: &Path, learned: u64) -> Self {
        // The summaries at the step `learned` are part of the checkpoint.
        let start_step = if learned == 0 { 0 } else { learned + 1 };
        Self { directory: run_directory.join(DIRECTORY), start_step, file: None }
    }

    pub fn write_scalars(&mut self, step: u64, values: impl IntoIterator<Item = (String, f32)>) -> Result<()> {
        let values = values.into_iter().map(|(tag, number)| Value { tag, number: Some(number), image: None });
        self.write_summary(step, values.collect())
    }

    pub fn write_picture(&mut self, step: u64, tag: &str, shape: Shape, png: &[u8]) -> Result<()> {
        let [height, width, channels] = [shape.height, shape.width, shape.channels].map(|side| side as u64);
        let image = Some(Image { height, width, channels, png: png.to_vec() });
        self.write_summary(step, vec![Value { tag: tag.to_owned(), number: None, image }])
    }

    pub fn sync(&self) -> Result<()> {
        self.file.as_ref().map_or(Ok(()), File::sync_data).map_err(Error::io(&self.directory))
    }

    fn write_summary(&mut self, step: u64, values: Vec<Value>) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        let mut file = self.file.take().map_or_else(|| self.create_file(), Ok).map_err(Error::io(&self.directory))?;
        let result =
            file.write_all(&encode_record(Event { step, summary: Some(Summary { values }), ..Event::default() }));
        self.file = Some(file);
        result.map_err(Error::io(&self.directory))
    }

    fn create_file(&self) -> std::io::Result<File> {
        fs::create_dir_all(&self.directory)?;
        let parse_number = |name: std::ffi::OsString| match name.to_str()?.strip_prefix(FIRST_FILE)? {
            "" => Some(0),
            suffix => suffix.strip_prefix('.')?.parse::<u32>().ok(),
        };
        let last_number =
            fs::read_dir(&self.directory)?.flatten().filter_map(|entry| parse_number(entry.file_name())).max();
        let suffix = last_number.map_or_else(String::new, |number| format!(".{:08}", u64::from(number) + 1));
        let mut file = File::create_new(self.directory.join(format!("{FIRST_FILE}{suffix}")))?;
        let version = Event { file_version: Some("brain.Event:2".to_owned()), ..Event::default() };
        let session_log = Some(SessionLog { status: SESSION_START });
        let start = Event { step: self.start_step, session_log, ..Event::default() };
        file.write_all(&[version, start].map(encode_record).concat()).map(|()| file)
    }
}

/// Replaces the run's first file with a copy that has no pictures. A reader that has it open keeps the original.
pub fn remove_pictures(run_directory: &Path) -> Result<()> {
    let path = run_directory.join(DIRECTORY).join(FIRST_FILE);
    if !path.exists() {
        return Ok(());
    }
    let bytes = fs::read(&path).map_err(Error::io(&path))?;
    let (mut rest, mut kept) = (&bytes[..], Vec::new());
    // A record is its length, that length's checksum, its body and the body's checksum.
    while let Some(length) = rest.first_chunk().map(|&length| u64::from_le_bytes(length))
        && let Some(record) = rest.split_off(..usize::try_from(length.saturating_add(16)).unwrap_or(usize::MAX))
        && let Ok(event) = Event::decode(&record[12..record.len() - 4])
    {
        if event.summary.is_none_or(|summary| summary.values.iter().all(|value| value.image.is_none())) {
            kept.extend_from_slice(record);
        }
    }
    if kept.len() < bytes.len() { files::write_atomically(&path, &kept) } else { Ok(()) }
}
