//! Runs that are killed, stopped, doubled, starved or damaged.
#![cfg(unix)]

mod common;

use std::fs;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use common::{Desk, METHODS, tinted, tiny, train, train_classifier};
use serde_json::{Value, json};
use tfcl::core::{Seed, State};
use tfcl::data::output;
use tfcl::{Config, Method, Preset, Resources, Run};

const STREAM: &str = "--stream red.npy,green.npy,blue.npy,red.npy --set pruning.max_experts=2";
/// Slow enough that a signal finds it at work.
const LONG: &str = "--stream red.npy,green.npy --set budget=30";

fn start(desk: &Desk, line: &str) -> Child {
    desk.command(line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

/// Waits until `run` has logged at least `bytes`, or has ended.
fn wait_for_log(desk: &Desk, run: &str, bytes: u64, child: &mut Child) {
    let (log, started) = (desk.path(run).join("events.jsonl"), Instant::now());
    while !fs::metadata(&log).is_ok_and(|log| log.len() >= bytes) && child.try_wait().unwrap().is_none() {
        assert!(started.elapsed() < Duration::from_secs(300), "{run} makes no progress");
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn assert_same_run(desk: &Desk, a: &str, b: &str) {
    for file in ["checkpoint.safetensors", "events.jsonl", "report.html"] {
        assert!(desk.read(format!("{a}/{file}")) == desk.read(format!("{b}/{file}")), "{file} of {a} and {b}");
    }
}

#[test]
fn twenty_kills_end_in_the_bits_of_an_unbroken_run() {
    let desk = Desk::new();
    desk.write_classes();
    let baselines = [("cn-dpm", "--set schedule.min_updates=20"), ("lgm", "--set schedule.rehearse=300")];
    let generative = METHODS.map(|method| (method, "")).into_iter().chain(baselines);
    let generative = generative.map(|(method, settings)| (method, train(method, &format!("{STREAM} {settings}"))));
    let classifiers = ["classifier", "classifier --preset paper", "kiam-vit"];
    let classifiers = classifiers.map(|method| (method, train_classifier(method, "--stream colours.toml,colours")));
    for (index, (method, line)) in generative.chain(classifiers).enumerate() {
        let (whole, broken) = (format!("whole{index}"), format!("broken{index}"));
        let line = |out: &str| format!("{line} --set run.checkpoint_seconds=0 --out {out}");
        desk.ok(&line(&whole));
        let length = desk.read(format!("{whole}/events.jsonl")).len() as f32;
        let mut moments = Seed::new(0).derive(method).uniforms(20);
        moments.sort_by(f32::total_cmp);
        let mut killed = 0;
        for (i, (moment, delay)) in moments.into_iter().zip(Seed::new(1).uniforms(20)).enumerate() {
            let mut child = start(&desk, &if i == 0 { line(&broken) } else { format!("resume {broken}") });
            wait_for_log(&desk, &broken, (moment * length) as u64, &mut child);
            std::thread::sleep(Duration::from_secs_f32(delay * 0.01));
            child.kill().unwrap();
            killed += usize::from(child.wait().unwrap().code().is_none());
        }
        assert!(killed >= 10, "only {killed} kills found {method} running");
        desk.ok(&format!("resume {broken}"));
        assert_same_run(&desk, &whole, &broken);
    }
}

#[test]
fn checkpoints_and_monitoring_do_not_change_what_is_learned() {
    let desk = Desk::new();
    for (run, settings) in [("a", "--set run.checkpoint_seconds=0"), ("b", "--set run.probe=0"), ("c", "--seed 1")] {
        desk.ok(&train("kiam-gan", &format!("{STREAM} {settings} --out {run}")));
    }
    assert!(desk.text("a/events.jsonl").contains(r#""event":"merged""#));
    assert!(
        desk.read("a/events.jsonl") == desk.read("b/events.jsonl")
            && desk.read("a/events.jsonl") != desk.read("c/events.jsonl")
    );
}

#[test]
fn a_signal_saves_a_checkpoint_and_a_second_writer_is_refused() {
    let desk = Desk::new();
    desk.ok(&train("kiam-vae", &format!("{LONG} --out whole")));
    let mut child = start(&desk, &train("kiam-vae", &format!("{LONG} --out run")));
    let pid = child.id().to_string();
    let signal = |name: &str| assert!(Command::new("kill").args([name, &pid]).status().unwrap().success());
    wait_for_log(&desk, "run", 1, &mut child);
    signal("-STOP");
    desk.refused("resume run", "another process is writing");
    desk.refused(&train("kiam-vae", "--stream red.npy --out run"), "never overwritten");
    signal("-TERM");
    signal("-CONT");
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert!(desk.text("run/report.html").contains("Unfinished"));

    fs::rename(desk.path("green.npy"), desk.path("green.gone")).unwrap();
    desk.refused("resume run", "green.npy: no such file");
    fs::rename(desk.path("green.gone"), desk.path("green.npy")).unwrap();
    desk.ok("resume run");
    assert_same_run(&desk, "whole", "run");
}

#[test]
fn a_run_goes_on_with_later_data_after_the_first_has_gone() {
    let desk = Desk::new();
    desk.ok(&train("dedm", "--stream red.npy --out run"));
    fs::remove_file(desk.path("red.npy")).unwrap();
    for _ in 0..2 {
        let summary = desk.ok("resume run --stream blue.npy");
        assert_eq!((&summary["experts"], &summary["images"]), (&2.into(), &2000.into()));
    }
}

#[test]
fn a_stream_that_came_twice_is_evaluated_once() {
    let desk = Desk::new();
    desk.ok(&train("kiam-vae", "--stream red.npy --out run"));
    output::write_npy(desk.path("red.npy"), &tinted(0, 1001)).unwrap();
    assert_eq!(desk.ok("resume run --stream red.npy")["images"], 2001);
    assert_eq!(desk.ok("eval run --features builtin --count 20")["domains"].as_array().unwrap().len(), 1);
}

#[test]
fn a_stream_that_has_gone_can_be_abandoned() {
    let desk = Desk::new();
    let mut child = start(&desk, &train("kiam-vae", &format!("{LONG} --set run.checkpoint_seconds=0 --out run")));
    wait_for_log(&desk, "run", 600, &mut child);
    child.kill().unwrap();
    child.wait().unwrap();
    fs::remove_file(desk.path("green.npy")).unwrap();
    desk.refused("resume run", "--abandon");
    let summary = desk.ok("resume run --abandon");
    assert!(summary["finished"] == true && (1..2000).contains(&summary["images"].as_u64().unwrap()), "{summary}");
}

#[test]
fn divergence_that_no_rollback_cures_stops_the_run_and_keeps_the_checkpoint() {
    let desk = Desk::new();
    let reckless = ["gan.critic_optimiser.rate=1000", "gan.critic.widths=[32,32,32]", "gan.critic.hidden=32"];
    let config = Config::new(Method::KiamGan, Preset::Default).with(tiny("kiam-gan")).unwrap().with(reckless).unwrap();
    let (stream, path) = (desk.path("red.npy"), desk.path("run/checkpoint.safetensors"));
    drop(Run::create(&desk.path("run"), config, stream.to_str().unwrap(), 0, &Resources::default()).unwrap());
    // The run has used up its rollbacks, to no effect.
    let state = State::read(&path, "checkpoint").unwrap();
    let mut journal: Value = state.value("extra.journal").unwrap();
    journal["rollbacks"] =
        vec![json!({"cause": "", "at": 0, "expert_rate_scale": 1, "student_rate_scale": 1}); 10].into();
    state.with_value("extra.journal", &journal).unwrap().write(&path, "checkpoint").unwrap();

    let before = desk.read("run/checkpoint.safetensors");
    desk.refused("resume run", "after 10 rollbacks");
    desk.ok("report run");
    assert!(desk.read("run/checkpoint.safetensors") == before);
}

#[test]
fn a_full_disk_stops_the_run_and_keeps_the_checkpoint() {
    let desk = Desk::new();
    desk.ok(&train("kiam-vae", "--stream red.npy --out run"));
    let before = desk.read("run/checkpoint.safetensors");
    // A limit on the size of files makes writes fail partway, as a full disk does.
    let script =
        format!("trap '' XFSZ; ulimit -f 8; exec '{}' resume run --stream green.npy", env!("CARGO_BIN_EXE_tfcl"));
    let output = Command::new("sh").current_dir(desk.path("")).args(["-c", &script]).output().unwrap();
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && error.contains("checkpoint.safetensors: File too large"), "{error}");
    assert!(desk.read("run/checkpoint.safetensors") == before);
    assert_eq!(desk.ok("resume run --stream green.npy")["experts"], 2);
}

#[test]
fn damaged_and_foreign_files_are_refused_by_name() {
    let desk = Desk::new();
    desk.ok(&train("kiam-vae", "--stream red.npy,green.npy --out run"));
    desk.refused("sample red.npy --out a.png", "red.npy: not a whole tfcl model file");
    desk.refused("sample . --out a.png", "is not a run's folder");
    desk.refused(
        "fid red.npy green.npy --inception run/checkpoint.safetensors",
        "checkpoint.safetensors: is not the FID Inception",
    );
    let expert = fs::read_dir(desk.path("run/experts")).unwrap().next().unwrap().unwrap().path();
    for file in [expert, desk.path("run/checkpoint.safetensors")] {
        let bytes = fs::read(&file).unwrap();
        fs::write(&file, &bytes[..bytes.len() - 1]).unwrap();
        desk.refused("resume run", &format!("{}: not a whole tfcl", file.file_name().unwrap().display()));
    }
}
