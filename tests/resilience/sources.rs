//! Sources that change between invocations, and streams that are split across them.

use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};
use tfcl::core::Images;
use tfcl::data::output;

use crate::common::{Desk, tinted, train, train_classifier};
use crate::interruption::{read_log, wait_until};

/// Writes one PNG file for each of `images`, as `PREFIX0.png`, `PREFIX1.png` and so on, replacing any that exist.
fn write_files(desk: &Desk, prefix: &str, images: &Images) {
    fs::create_dir_all(desk.path(format!("{prefix}0")).parent().unwrap()).unwrap();
    for index in 0..images.len() {
        fs::write(desk.path(format!("{prefix}{index}.png")), output::png(&images.select([index])).unwrap()).unwrap();
    }
}

fn write_array(desk: &Desk, name: &str, images: &Images) {
    fs::remove_file(desk.path(name)).ok();
    output::write_npy(desk.path(name), images).unwrap();
}

/// Starts a slow run of `stream`, and kills it after it has read some images.
fn start_and_kill(desk: &Desk, stream: &str) {
    let line =
        train("kiam-vae", &format!("--stream {stream} --out run --set budget=10 --set run.checkpoint_seconds=0"));
    let mut child = desk.command(&line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until(&mut child, || read_log(desk, "run").contains("trained"));
    child.kill().unwrap();
    child.wait().unwrap();
    let leg = tfcl::run::Journal::open(&desk.path("run")).unwrap().1.legs.remove(0);
    assert!((1..leg.length).contains(&leg.position), "{leg:?}");
}

fn read_switches(desk: &Desk, run: &str) -> Vec<Value> {
    let log = read_log(desk, run);
    let events = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    events.filter(|event| event["event"] == "expanded" || event["event"] == "returned").collect()
}

#[test]
fn added_renamed_and_overwritten_files_are_each_learned_once() {
    let desk = Desk::new();
    write_files(&desk, "inbox/", &tinted(0, 600));
    desk.ok(&train("kiam-vae", "--stream inbox --out run"));
    let resume = || desk.ok("resume run --stream inbox")["images"].clone();
    assert_eq!(resume(), 600);
    write_files(&desk, "inbox/added", &tinted(0, 1));
    assert_eq!(resume(), 601);
    fs::rename(desk.path("inbox/5.png"), desk.path("inbox/renamed.png")).unwrap();
    assert_eq!(resume(), 601);
    write_files(&desk, "inbox/", &tinted(1, 300));
    assert_eq!(resume(), 901);
    assert_eq!(desk.ok("eval run --features builtin --count 20")["domains"].as_array().unwrap().len(), 1);
}

#[test]
fn an_array_whose_middle_is_overwritten_has_new_images() {
    let desk = Desk::new();
    desk.ok(&train("kiam-vae", "--stream red.npy --out run"));
    let mut images = tinted(0, 1000);
    images.append(&tinted(1, 10)).unwrap();
    write_array(&desk, "red.npy", &images.select((0..500).chain(1000..1010).chain(510..1000)));
    assert_eq!(desk.ok("resume run --stream red.npy")["images"], 1010);
}

#[test]
fn a_source_that_grows_during_an_interruption_is_learned_once() {
    for line in ["resume run", "resume run --stream inbox"] {
        let desk = Desk::new();
        write_files(&desk, "inbox/m", &tinted(0, 2000));
        start_and_kill(&desk, "inbox");
        write_files(&desk, "inbox/a", &tinted(0, 30));
        assert_eq!(desk.ok(line)["images"], 2030);
        assert_eq!(desk.ok("resume run --stream inbox")["images"], 2030);
    }
}

#[test]
fn a_source_that_disappears_stops_the_run_until_it_is_restored_or_named_again() {
    let desk = Desk::new();
    write_files(&desk, "inbox/", &tinted(0, 2000));
    start_and_kill(&desk, "inbox");
    fs::rename(desk.path("inbox"), desk.path("moved")).unwrap();
    desk.refused("resume run", "--abandon");
    assert_eq!(desk.ok("resume run --stream moved")["images"], 2000);
    desk.ok("eval run --features builtin --count 20");
}

#[test]
fn images_that_were_abandoned_can_be_learned_later() {
    let desk = Desk::new();
    write_array(&desk, "long.npy", &tinted(0, 2000));
    start_and_kill(&desk, "long.npy");
    assert!(desk.ok("resume run --abandon")["images"].as_u64().unwrap() < 2000);
    assert_eq!(desk.ok("resume run --stream long.npy")["images"], 2000);
}

#[test]
fn a_run_follows_its_sources_when_their_parent_directory_is_renamed() {
    let desk = Desk::new();
    write_files(&desk, "before/photos/", &tinted(0, 300));
    desk.ok(&train("kiam-vae", "--stream before/photos --out before/runs/first"));
    fs::rename(desk.path("before"), desk.path("after")).unwrap();
    desk.ok("eval after/runs/first --features builtin --count 20");
    assert_eq!(desk.ok("resume after/runs/first --stream after/photos")["images"], 300);
}

#[test]
fn splitting_a_stream_across_invocations_gives_the_same_model() {
    let desk = Desk::new();
    let mut stream = tinted(0, 950);
    [tinted(1, 700), tinted(0, 750)].iter().for_each(|images| stream.append(images).unwrap());
    let names: Vec<_> = (0..12).map(|index| format!("part{index}.npy")).collect();
    names.iter().zip(stream.batches(200)).for_each(|(name, images)| write_array(&desk, name, &images));
    desk.ok(&train("kiam-vae", &format!("--stream {} --out whole", names.join(","))));
    desk.ok(&train("kiam-vae", "--stream part0.npy --out split"));
    names[1..].iter().for_each(|name| _ = desk.ok(&format!("resume split --stream {name}")));
    assert_eq!(read_switches(&desk, "whole").len(), 2);
    assert!(read_log(&desk, "whole") == read_log(&desk, "split"));
    ["whole", "split"].iter().for_each(|run| _ = desk.ok(&format!("sample {run} --out {run}.npy")));
    assert!(desk.read("whole.npy") == desk.read("split.npy"));
}

#[test]
fn a_run_is_extended_from_its_finished_model_if_the_continuation_is_deleted() {
    let desk = Desk::new();
    desk.ok(&train("kiam-vae", "--stream red.npy --out run"));
    fs::remove_dir_all(desk.path("run/continuation")).unwrap();
    let summary = desk.ok("resume run --stream green.npy");
    assert_eq!((&summary["experts"], &summary["images"]), (&json!(2), &json!(2000)));
}

#[test]
fn damaged_files_do_not_displace_the_boundaries() {
    let desk = Desk::new();
    write_files(&desk, "first/", &tinted(0, 1500));
    (0..1500).step_by(3).for_each(|index| fs::write(desk.path(format!("first/{index}.png")), "\x00damaged").unwrap());
    write_files(&desk, "second/", &tinted(1, 600));
    desk.ok(&train("kiam-vae", "--stream first,second --out run"));
    let evaluation = desk.ok("eval run --features builtin --count 20");
    assert_eq!(evaluation["shifts"], json!({"boundaries": 1, "missed": 0, "false": 0}));
}

#[test]
fn a_classifier_is_never_scored_on_images_that_it_trained_on() {
    let desk = Desk::new();
    for (domain, class) in ["red", "green"].into_iter().enumerate() {
        write_files(&desk, &format!("train/{class}/"), &tinted(domain, 50));
        write_files(&desk, &format!("test/{class}/"), &tinted(domain, 7));
        write_files(&desk, &format!("test/{class}/copy"), &tinted(domain, 50).slice(0..4));
    }
    fs::write(desk.path("copies.toml"), "[[segment]]\nsource = 'train'\ntest = 'test'").unwrap();
    desk.ok(&train_classifier("classifier", "--stream copies.toml --out copies"));
    let evaluation = desk.ok("eval copies");
    assert_eq!((&evaluation["n"], &evaluation["trained_test_images"]), (&json!(14), &json!(8)));

    fs::write(desk.path("split.toml"), "[[segment]]\nsource = 'train'\nhold_out = 20").unwrap();
    assert_eq!(desk.ok(&train_classifier("classifier", "--stream split.toml --out split"))["images"], 80);
    write_files(&desk, "train/red/added", &tinted(0, 30));
    assert_eq!(desk.ok("resume split --stream split.toml")["images"], 110);
    let evaluation = desk.ok("eval split");
    assert_eq!(evaluation["classes"], json!({"green": {"n": 10, "right": 10}, "red": {"n": 10, "right": 10}}));
    assert_eq!(evaluation["trained_test_images"], 0);

    write_files(&desk, "train/blue/", &tinted(2, 5));
    assert_eq!(desk.ok("resume split --stream train")["images"], 115);
    let evaluation = desk.ok("eval split");
    assert_eq!((&evaluation["n"], &evaluation["untested_classes"]), (&json!(20), &json!(["blue"])));
}

#[test]
fn changed_labels_are_reported_and_subdirectories_of_a_learned_class_are_no_classes() {
    let desk = Desk::new();
    write_files(&desk, "first/red/", &tinted(0, 20));
    write_files(&desk, "first/green/", &tinted(1, 30));
    desk.ok(&train_classifier("classifier", "--stream first --out run"));
    fs::rename(desk.path("first/green"), desk.path("first/lime")).unwrap();
    let output = desk.command("resume run --stream first").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("30 images of `first` were learned under another class"));
    write_files(&desk, "second/red/monday/", &tinted(0, 5));
    write_files(&desk, "second/red/tuesday/", &tinted(0, 6));
    desk.refused("resume run --stream second", "`class_depth`");
}

#[test]
fn a_picture_beside_arrays_does_not_hide_them() {
    let desk = Desk::new();
    write_array(&desk, "arrays/frames.npy", &tinted(0, 40));
    write_files(&desk, "arrays/preview", &tinted(0, 1));
    desk.refused("detect --stream arrays", "1 images in image files, and 40 in frames.npy");
}
