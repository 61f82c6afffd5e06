//! Signals in every phase, closed output streams, and divergence.

use std::fs;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use serde_json::Value;
use tfcl::Resources;
use tfcl::core::Error;
use tfcl::core::cancellation::run_cancellable;
use tfcl::eval::{EvalSettings, Features, Judgement};

use crate::common::{Desk, train};

const PROGRAM: &str = env!("CARGO_BIN_EXE_tfcl");
/// Four phases of 1,500 updates each: two cooldowns in mid-stream, a merge and the distillation.
const LONG_PHASES: &str = "--stream red.npy,green.npy,blue.npy --set pruning.max_experts=2 \
    --set schedule.min_updates=1500 --set pruning.merge_updates=1500 --set schedule.final_student_updates=1500";

fn spawn_quietly(mut command: Command) -> Child {
    command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

pub fn wait_until(child: &mut Child, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(child.try_wait().unwrap().is_none() && start.elapsed() < Duration::from_secs(300));
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn send_signal(child: &Child, name: &str) {
    assert!(Command::new("kill").args([name, &child.id().to_string()]).status().unwrap().success());
}

pub fn read_log(desk: &Desk, run: &str) -> String {
    fs::read_to_string(desk.path(run).join("events.jsonl")).unwrap_or_default()
}

fn read_last_event(desk: &Desk, run: &str) -> Value {
    serde_json::from_str(read_log(desk, run).lines().last().unwrap()).unwrap()
}

#[test]
fn every_phase_stops_on_a_signal_checkpoints_on_time_and_resumes_with_the_same_bits() {
    let desk = Desk::new();
    for (signal, status, settings) in [("-TERM", Some(130), ""), ("-KILL", None, "--set run.checkpoint_seconds=0")] {
        let (whole, run) = (format!("whole{signal}"), format!("run{signal}"));
        desk.ok(&train("kiam-vae", &format!("{LONG_PHASES} {settings} --out {whole}")));
        let mut line = train("kiam-vae", &format!("{LONG_PHASES} {settings} --out {run}"));
        for phase in ["cooling", "merging", "distilling"] {
            let mut child = spawn_quietly(desk.command(&line));
            wait_until(&mut child, || read_log(&desk, &run).contains(&format!(r#""phase":"{phase}","done":96,"#)));
            send_signal(&child, signal);
            assert_eq!(child.wait().unwrap().code(), status);
            // Opening a run cuts its log back to the checkpoint.
            drop(tfcl::Run::open(&desk.path(&run), &Resources::default()).unwrap());
            let event = read_last_event(&desk, &run);
            assert!(event["phase"] == phase && (64..1500).contains(&event["done"].as_u64().unwrap()), "{event}");
            line = format!("resume {run}");
        }
        desk.ok(&line);
        for file in ["checkpoint.safetensors", "events.jsonl", "report.html"] {
            assert!(desk.read(format!("{whole}/{file}")) == desk.read(format!("{run}/{file}")), "{signal} {file}");
        }
    }
}

#[test]
fn an_evaluation_stops_on_a_signal_and_resumes_with_the_same_result() {
    let desk = Desk::new();
    desk.ok(&train(
        "dedm",
        "--stream red.npy --set run.checkpoint_seconds=0 --set diffusion.sampler_steps=40 --out run",
    ));
    let settings = EvalSettings { features: Features::Builtin, ..EvalSettings::default() };
    let evaluate = || Judgement::of(&desk.path("run"), settings, &Resources::default());
    assert!(matches!(run_cancellable(&AtomicBool::new(true), evaluate), Err(Error::Cancelled)));

    let (line, checkpoint) =
        ("eval run --features builtin --count 5000 --only teacher", desk.path("run/evaluation.safetensors"));
    let expected = desk.ok(line);
    let mut child = spawn_quietly(desk.command(line));
    wait_until(&mut child, || checkpoint.exists());
    send_signal(&child, "-INT");
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert!(checkpoint.exists());
    assert_eq!(desk.ok(line), expected);
    assert!(!checkpoint.exists());
}

#[test]
fn an_ignored_sighup_stays_ignored() {
    let desk = Desk::new();
    let mut command = Command::new("nohup");
    let line = train("kiam-vae", "--stream red.npy --set schedule.min_updates=1500 --out run");
    command.current_dir(desk.path("")).arg(PROGRAM).args(line.split_whitespace());
    let mut child = spawn_quietly(command);
    wait_until(&mut child, || !read_log(&desk, "run").is_empty());
    send_signal(&child, "-HUP");
    assert_eq!(child.wait().unwrap().code(), Some(0));
}

#[test]
fn closed_and_full_output_streams_do_not_stop_training() {
    let desk = Desk::new();
    let (reader, closed_pipe) = std::io::pipe().unwrap();
    drop(reader);
    let mut outputs: Vec<std::os::fd::OwnedFd> = vec![closed_pipe.into()];
    outputs.extend(fs::File::options().write(true).open("/dev/full").ok().map(Into::into));
    for (index, output) in outputs.into_iter().enumerate() {
        let run_command = |line: &str| {
            let [stdout, stderr] = [(); 2].map(|()| output.try_clone().unwrap());
            desk.command(line).stdout(stdout).stderr(stderr).status().unwrap().code()
        };
        // Output that a full device has lost is an error, once the work is done.
        let status = run_command(&train("kiam-vae", &format!("--stream red.npy,green.npy --out run{index}")));
        assert_eq!(status, Some([0, 1][index]));
        assert!(desk.text(&format!("run{index}/report.html")).contains("Finished: 2000 images"));
        assert_eq!(run_command("resume nowhere"), Some(1));
    }
}

#[test]
fn a_diverged_run_rolls_back_at_a_lower_learning_rate_and_finishes() {
    let desk = Desk::new();
    let settings = "--set gan.critic_optimiser.rate=1000 --set gan.critic.widths=[32,32,32] --set gan.critic.hidden=32";
    // With a checkpoint after every batch, the last one already holds useless weights.
    for interval in [60, 0] {
        let rest = format!("--stream red.npy --out run{interval} --set run.checkpoint_seconds={interval} {settings}");
        let output = desk.command(&train("kiam-gan", &rest)).output().unwrap();
        let summary: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert!(output.status.success() && summary["finished"] == true && summary["images"] == 1000, "{summary}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("rolled back to the checkpoint at image"));
        let first = &summary["rollbacks"][0];
        assert!(first["expert_rate_scale"] == 0.25 && first["cause"].as_str().unwrap().contains("diverged"), "{first}");
        assert!(read_log(&desk, &format!("run{interval}")).contains(r#"{"event":"rolled-back","cause":"#));
        assert!(!desk.text(&format!("run{interval}/report.html")).contains("missing or damaged"));
        desk.ok(&format!("sample run{interval} --out samples{interval}.png"));
    }
}
