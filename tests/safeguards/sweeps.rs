//! Sweeps: their tables, their inputs, and Slurm through mock programs.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use tfcl::data::output;

use crate::common::{Desk, tinted, tiny};

fn write_sweep(desk: &Desk, lines: &str) {
    let head = "methods = ['kiam-vae']\neval = { features = 'builtin', count = 20 }";
    fs::write(desk.path("grid.toml"), format!("{head}\n{lines}\n[set]\n{}", tiny("kiam-vae").join("\n"))).unwrap();
}

fn write_program(desk: &Desk, name: &str, body: &str) {
    fs::create_dir_all(desk.path("bin")).unwrap();
    fs::write(desk.path("bin").join(name), format!("#!/bin/sh\n{body}\n")).unwrap();
    fs::set_permissions(desk.path("bin").join(name), fs::Permissions::from_mode(0o755)).unwrap();
}

/// Submits the sweep to a mock Slurm with `MaxArraySize` 2. Returns the result, and the arguments of each `sbatch`.
fn submit_sweep(desk: &Desk, options: &str) -> (Value, Vec<String>) {
    let calls = desk.path("sbatch.log");
    fs::write(&calls, "").unwrap();
    write_program(desk, "sbatch", &format!("echo \"$@\" >> '{0}'; grep -c '' '{0}'", calls.display()));
    write_program(desk, "scontrol", "[ \"$*\" = 'show config' ] && echo 'MaxArraySize            = 2'");
    write_program(desk, "launcher", "echo \"$@\"");
    let path = format!("{}:{}", desk.path("bin").display(), std::env::var("PATH").unwrap());
    let mut command = desk.command(&format!("sweep grid.toml --slurm {options}"));
    let output = command.env("PATH", path).env("TFCL_LAUNCHER", desk.path("bin/launcher")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    (serde_json::from_slice(&output.stdout).unwrap(), desk.text("sbatch.log").lines().map(str::to_owned).collect())
}

#[test]
fn arrays_are_split_at_the_limit_and_each_job_runs_the_launcher() {
    let desk = Desk::new();
    write_sweep(&desk, "streams = ['red.npy']\nseeds = [0, 1, 2, 3, 4]");
    let (result, calls) = submit_sweep(&desk, "");
    assert_eq!(result["job"], "1,2,3");
    let mut seeds = Vec::new();
    for (call, task_count) in calls.iter().zip([2, 2, 1]) {
        assert!(call.contains(&format!("--array=0-{} ", task_count - 1)) && !call.contains("--gpus"), "{call}");
        for task in 0..task_count {
            let mut job = std::process::Command::new("bash");
            job.current_dir(desk.path("grid.runs/slurm")).arg(call.rsplit(' ').next().unwrap());
            let printed =
                String::from_utf8(job.env("SLURM_ARRAY_TASK_ID", task.to_string()).output().unwrap().stdout).unwrap();
            assert!(printed.starts_with("sweep ") && printed.contains("--cell kiam-vae-"), "{printed}");
            seeds.push(printed.trim().rsplit('-').next().unwrap().to_owned());
        }
    }
    assert_eq!(seeds, ["0", "1", "2", "3", "4"]);
}

#[test]
fn cuda_jobs_request_a_gpu_unless_the_file_does() {
    let desk = Desk::new();
    for (options, expected) in [("'--partition=gpu'", true), ("'--gres=gpu:2'", false)] {
        write_sweep(&desk, &format!("streams = ['red.npy']\nslurm = [{options}]"));
        assert_eq!(submit_sweep(&desk, "--device cuda").1[0].contains("--gpus=1"), expected, "{options}");
    }
}

#[test]
fn a_sweep_keeps_a_users_table_and_names_unused_keys() {
    let desk = Desk::new();
    write_sweep(&desk, "streams = ['red.npy']\nout = 'results'\ngrid.trigger.window = [64]");
    fs::create_dir(desk.path("results")).unwrap();
    fs::write(desk.path("results/results.csv"), "method,stream,my own\n").unwrap();
    desk.refused("sweep grid.toml", "`--force`");
    assert_eq!(fs::read_dir(desk.path("results")).unwrap().count(), 1);

    let unused = &desk.ok("sweep grid.toml --force")["unused_settings"];
    assert!(
        unused[0]["method"] == "kiam-vae" && unused[0]["key"] == "trigger.window" && unused[1].is_null(),
        "{unused}"
    );
    desk.ok("sweep grid.toml");
    let edited = desk.text("results/results.md") + "My notes\n";
    fs::write(desk.path("results/results.md"), &edited).unwrap();
    desk.refused("sweep grid.toml", "results.md");
    assert_eq!(desk.text("results/results.md"), edited);
}

/// Runs the sweep, and returns the directory of its only run and the number of outdated ones beside it.
fn run_sweep(desk: &Desk) -> (std::path::PathBuf, usize) {
    assert_eq!(desk.ok("sweep grid.toml")["pending"], 0);
    let mut entries = fs::read_dir(desk.path("grid.runs")).unwrap().map(|entry| entry.unwrap().path());
    let group = entries.find(|path| path.is_dir()).unwrap();
    (group.join("seed-0"), fs::read_dir(group).unwrap().count() - 1)
}

#[test]
fn a_run_is_repeated_if_and_only_if_its_description_or_images_change() {
    // Without its digest, a run is as one of format 1.
    for has_digest in [true, false] {
        let desk = Desk::new();
        output::write_folder(desk.path("photos"), &tinted(0, 100)).unwrap();
        fs::write(desk.path("stream.toml"), "[[segment]]\nsource = 'photos'\n").unwrap();
        write_sweep(&desk, "streams = ['stream.toml']");
        let (run, _) = run_sweep(&desk);
        let count_outdated = || {
            if !has_digest {
                fs::remove_file(run.join("inputs.digest")).unwrap();
            }
            run_sweep(&desk).1
        };
        let result = fs::read(run.join("result.json")).unwrap();
        assert_eq!(count_outdated(), 0);
        output::write_numbered_files(&desk.path("photos"), &tinted(0, 100)).unwrap();
        assert_eq!(count_outdated(), 0, "the same images, copied");
        assert_eq!(fs::read(run.join("result.json")).unwrap(), result);

        output::write_grid(desk.path("photos/000040.png"), &tinted(1, 1), 1).unwrap();
        assert_eq!(count_outdated(), 1, "one image replaced");
        output::write_numbered_files(&desk.path("photos"), &tinted(2, 100)).unwrap();
        assert_eq!(count_outdated(), 2, "all images replaced");
        fs::write(desk.path("stream.toml"), "[[segment]]\nsource = 'photos'\n[[segment]]\nsource = 'red.npy'\n")
            .unwrap();
        assert_eq!(count_outdated(), 3, "a segment added");
        assert!(fs::read_to_string(run.join("report.html")).unwrap().contains("1100 images"));
        assert_eq!(fs::read(run.with_extension("outdated-1").join("result.json")).unwrap(), result);
    }
}
