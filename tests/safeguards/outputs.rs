//! Outputs never replace a user's file, and odd names stay harmless.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use serde_json::Value;
use tfcl::data::output;

use crate::common::{Desk, copy_directory, tinted, train, train_classifier};

const USER_DATA: &[u8] = b"a year of work";

fn create_desk_with_runs() -> Desk {
    let desk = Desk::new();
    output::write_folder(desk.path("pets/cat"), &tinted(0, 9)).unwrap();
    output::write_folder(desk.path("pets/dog"), &tinted(1, 9)).unwrap();
    desk.ok(&train("kiam-vae", "--stream red.npy --out run"));
    desk.ok(&train_classifier("classifier", "--stream pets --out classifier"));
    desk
}

#[test]
fn only_unchanged_outputs_of_tfcl_are_replaced_without_force() {
    let desk = create_desk_with_runs();
    for (line, name, is_repeatable) in [
        ("sample run --out a.npy", "a.npy", true),
        ("sample run --out a.png", "a.png", true),
        ("reconstruct run pets --out b.png", "b.png", true),
        ("interpolate run pets pets --out c.npy", "c.npy", true),
        ("traverse run pets --out d.png", "d.png", true),
        ("encode run pets --out e.npy", "e.npy", true),
        ("report run", "run/report.html", true),
        ("predict classifier pets --out g.csv", "g.csv", false),
        ("export run --out h.safetensors", "h.safetensors", false),
    ] {
        fs::write(desk.path(format!("{name}.partial")), USER_DATA).unwrap();
        // In the second round, the user has overwritten tfcl's output.
        for _ in 0..2 {
            fs::write(desk.path(name), USER_DATA).unwrap();
            desk.refused(line, "`--force`");
            assert_eq!(desk.read(name), USER_DATA, "{line}");
            desk.ok(&format!("{line} --force"));
            assert_ne!(desk.read(name), USER_DATA, "{line}");
            if is_repeatable { drop(desk.ok(line)) } else { desk.refused(line, "never overwritten") }
        }
        assert_eq!(desk.read(format!("{name}.partial")), USER_DATA, "{line}");
    }
}

#[test]
fn an_output_is_checked_before_the_work_and_an_input_is_never_replaced() {
    let desk = create_desk_with_runs();
    fs::write(desk.path("data.npz"), USER_DATA).unwrap();
    desk.refused("fid pets --save-stats data.npz --inception missing.pth", "`--force`");
    desk.refused("fid pets --save-stats data.npz --inception missing.pth --force", "missing.pth");
    assert_eq!(desk.read("data.npz"), USER_DATA);
    desk.refused("reconstruct run red.npy --out red.npy --force", "would be lost");
    desk.refused("reconstruct run pets --out pets/cat --force", "would be lost");

    // A copy under another name, and a link, are the user's.
    desk.ok("sample run --out samples.npy");
    fs::copy(desk.path("samples.npy"), desk.path("train.npy")).unwrap();
    std::os::unix::fs::symlink("nowhere", desk.path("link.npy")).unwrap();
    for name in ["train.npy", "link.npy"] {
        desk.refused(&format!("sample run --out {name}"), "`--force`");
    }

    desk.refused("sample run --count 2 --out pets/dog", "already holds images");
    assert_eq!(desk.ok("sample run --count 2 --out pets/dog --force")["count"], 2);
}

#[test]
fn resume_keeps_an_edited_report_and_replaces_that_of_a_format_1_run() {
    let desk = Desk::new();
    desk.ok(&train("kiam-vae", "--stream red.npy --out run"));
    copy_directory(&desk.path("run"), &desk.path("unlisted"));
    fs::remove_file(desk.path("unlisted/.tfcl-outputs")).unwrap();
    let edited = desk.text("run/report.html").replace("<h2>Settings", "<p>My notes</p><h2>Settings");
    fs::write(desk.path("run/report.html"), &edited).unwrap();
    for run in ["run", "unlisted"] {
        assert_eq!(desk.ok(&format!("resume {run} --stream green.npy"))["images"], 2000);
    }
    assert!(desk.text("run/report.html") == edited && desk.text("unlisted/report.html").contains("2000 images"));
}

#[test]
#[cfg(target_os = "linux")]
fn output_paths_need_not_be_utf_8() {
    let desk = create_desk_with_runs();
    let train_line = train("kiam-vae", "--stream red.npy");
    for (line, extension) in [
        ("sample run", "png"),
        ("sample run", "d"),
        ("export run", "safetensors"),
        ("encode run pets", "npy"),
        ("predict classifier pets", "csv"),
        (&train_line, "run"),
    ] {
        let name = std::path::Path::new(OsStr::from_bytes(b"caf\xe9")).with_extension(extension);
        let output = desk.command(line).arg("--out").arg(&name).output().unwrap();
        assert!(output.status.success() && desk.path(&name).exists(), "{line}: {output:?}");
        let result: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(result.get("out").unwrap_or(&result["run"]), &format!("caf\u{fffd}.{extension}"));
    }
    assert!(desk.command("report").arg(OsStr::from_bytes(b"caf\xe9.run")).output().unwrap().status.success());
}

#[test]
fn control_characters_in_names_are_escaped() {
    let desk = Desk::new();
    output::write_folder(desk.path("pets/\x1b[2Jcat"), &tinted(0, 3)).unwrap();
    output::write_folder(desk.path("pets/two\nlines"), &tinted(1, 3)).unwrap();
    fs::write(desk.path("pets/two\nlines/\x07\x1b.png"), "damaged").unwrap();
    let run_as_text = |line: &str| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_tfcl"));
        let output = command.current_dir(desk.path("")).args(line.split(' ')).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let text = format!("{stdout}{stderr}");
        assert!(!text.contains(['\x1b', '\x07']) && !text.contains("two\nlines"), "{line}: {text:?}");
        stdout
    };
    assert!(run_as_text(&train_classifier("classifier", "--stream pets --out run")).contains(r"two\nlines"));
    assert_eq!(run_as_text("predict run pets").lines().count(), 7);
    for line in ["eval run", "detect --stream pets", "report two\nlines"] {
        run_as_text(line);
    }
}

#[test]
fn a_dash_is_no_output() {
    let desk = create_desk_with_runs();
    for line in ["sample run", "reconstruct run pets", "export run", &train("kiam-vae", "--stream red.npy")] {
        desk.refused(&format!("{line} --out -"), "standard output");
    }
    desk.refused("encode run pets --out -", "must end in .npy");
    assert!(!desk.path("-").exists());
}

#[test]
fn force_does_not_replace_the_state_of_a_run() {
    let desk = Desk::new();
    desk.ok(&train("kiam-vae", "--stream red.npy,green.npy --out run"));
    let expert = fs::read_dir(desk.path("run/experts")).unwrap().next().unwrap().unwrap().file_name();
    for file in ["checkpoint.safetensors".to_owned(), format!("experts/{}", expert.display())] {
        desk.refused(&format!("export run --out run/{file} --force"), "is part of a run");
    }
}
