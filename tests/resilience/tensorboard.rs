//! TensorBoard's files across invocations.

use std::fs;

use tfcl::core::checkpoint::Checkpoint;
use tfcl::data::output;

use crate::common::{Desk, tinted, train};

/// Returns the contents of the run's TensorBoard files, in the order of their names.
pub fn read_files(desk: &Desk, run: &str) -> Vec<Vec<u8>> {
    let entries = fs::read_dir(desk.path(run).join("tensorboard")).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.iter().map(|path| fs::read(path).unwrap()).collect()
}

#[test]
fn a_resume_starts_a_later_file_and_truncates_none() {
    let desk = Desk::new();
    desk.ok(&train("kiam-vae", "--stream red.npy --out run"));
    // A killed run leaves part of a record after its checkpoint.
    let first_file = [&read_files(&desk, "run")[0][..], &[9, 0, 0]].concat();
    fs::write(desk.path("run/tensorboard/events.out.tfevents.tfcl"), &first_file).unwrap();
    let step = Checkpoint::open(&desk.path("run/continuation")).unwrap().count_images().unwrap().0 + 1;
    assert!((128..1001).contains(&step), "{step}");
    desk.ok("resume run --stream green.npy");
    let files = read_files(&desk, "run");
    assert!(files.len() == 2 && files[0] == first_file);
    // Field 2 is the step, as a varint, and field 7 (session_log) has the status 1 (START).
    let session_start = [0x10, step as u8 | 0x80, (step >> 7) as u8, 0x3a, 0x02, 0x08, 0x01];
    assert!(files[1][..100].windows(7).any(|bytes| bytes == session_start));
}

#[test]
fn each_stream_adds_about_as_many_bytes() {
    let desk = Desk::new();
    for day in 10..22 {
        output::write_npy(desk.path(format!("{day}.npy")), &tinted(0, 64 + day)).unwrap();
        match day {
            10 => desk.ok(&train("kiam-vae", "--stream 10.npy --set run.show_private_images=true --out run")),
            _ => desk.ok(&format!("resume run --stream {day}.npy")),
        };
    }
    let sizes: Vec<_> = read_files(&desk, "run").iter().map(Vec::len).collect();
    assert!(sizes.len() == 12 && sizes[11] < sizes[0] * 5 / 4, "{sizes:?}");
}
