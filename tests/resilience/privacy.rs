//! Files that are made for sharing hold no private image.

use std::fs;

use tfcl::data::output;

use crate::common::{Desk, MEMORIZING_VAE, copy_directory, make_photos, train};
use crate::tensorboard::read_files;

const PNG_SIGNATURE: &[u8] = b"\x89PNG";

/// Returns how many pictures the report, TensorBoard's files and `samples/` hold.
fn count_pictures(desk: &Desk, run: &str) -> [usize; 3] {
    let board = read_files(desk, run).concat();
    [
        desk.text(&format!("{run}/report.html")).matches("data:image/png").count(),
        board.windows(4).filter(|&bytes| bytes == PNG_SIGNATURE).count(),
        fs::read_dir(desk.path(run).join("samples")).map_or(0, Iterator::count),
    ]
}

#[test]
fn real_images_are_shown_only_if_they_are_public_or_asked_for() {
    let desk = Desk::new();
    desk.ok(&train("kiam-vae", "--stream red.npy --out private"));
    assert_eq!(count_pictures(&desk, "private"), [1; 3]);
    assert!(desk.path("private/samples/expert-0.png").exists());
    desk.ok(&train("kiam-vae", "--stream red.npy --set run.show_private_images=true --out asked"));
    assert_eq!(count_pictures(&desk, "asked"), [2; 3]);

    desk.ok(&train("kiam-vae", "--stream sample --set budget=0.1 --out public"));
    assert!(desk.path("public/samples/reconstructions.png").exists());
    desk.ok("resume public --stream red.npy");
    assert!(!desk.path("public/samples/reconstructions.png").exists());
    assert!(!desk.text("public/report.html").contains("Images and their reconstructions"));
}

#[test]
fn a_model_that_copies_is_reported_and_its_samples_are_not_shown() {
    let desk = Desk::new();
    for (count, is_memorized) in [(12, true), (600, false)] {
        output::write_npy(desk.path(format!("photos{count}.npy")), &make_photos(count)).unwrap();
        let run = format!("run{count}");
        let summary = desk.ok(&train("kiam-vae", &format!("--stream photos{count}.npy {MEMORIZING_VAE} --out {run}")));
        assert!(summary["images"] == count && summary["memorization"]["memorized"] == is_memorized, "{summary}");
        assert_eq!(count_pictures(&desk, &run), [usize::from(!is_memorized); 3]);
    }
}

#[test]
fn the_pictures_of_a_format_1_run_on_private_images_are_removed() {
    let desk = Desk::new();
    // A current run that was told to show everything wrote the same files as a format 1 run.
    desk.ok(&train("kiam-vae", "--stream red.npy --set run.show_private_images=true --out shown"));
    copy_directory(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/v1/kiam-vae").as_ref(), &desk.path("run"));
    for directory in ["samples", "tensorboard"] {
        copy_directory(&desk.path("shown").join(directory), &desk.path("run").join(directory));
    }
    desk.ok("report run");
    assert_eq!(count_pictures(&desk, "run"), [0, 2, 2]);
    desk.ok("resume run");
    let first_file = &read_files(&desk, "run")[0];
    let contains = |text: &[u8]| first_file.windows(text.len()).any(|bytes| bytes == text);
    assert!(!contains(PNG_SIGNATURE) && contains(b"student PSNR/red.npy"));
    assert!(!desk.path("run/samples/reconstructions.png").exists());
    assert!(!desk.text("run/report.html").contains("Images and their reconstructions"));
}
