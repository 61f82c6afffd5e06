use std::fs;
use std::ops::Range;

use tfcl_data::{HashCache, History, TrackedScenario, relocate_stream};

use crate::support::{Scratch, all, shades};

fn write_shades(scratch: &Scratch, directory: &str, shades: Range<u8>) {
    shades.for_each(|shade| scratch.shade(&format!("{directory}/{shade}.png"), shade));
}

fn open_tracked(scratch: &Scratch, spec: &str, history: &History) -> TrackedScenario {
    TrackedScenario::open(spec, &scratch.options(), history, &HashCache::default()).unwrap()
}

/// Records the new images of `spec` as stream `index`, and returns their shades.
fn record_new_images(scratch: &Scratch, spec: &str, history: &mut History, index: usize) -> Vec<u8> {
    let Some(remainder) = open_tracked(scratch, spec, history).remove_learned_images(history) else { return vec![] };
    remainder.record(history, index);
    *history = History::load(&history.save().unwrap()).unwrap();
    shades(&all(&remainder).images)
}

#[test]
fn only_new_content_is_new_however_files_are_added_renamed_or_overwritten() {
    let (scratch, history) = (Scratch::new(), &mut History::default());
    write_shades(&scratch, "inbox", 0..6);
    assert_eq!(record_new_images(&scratch, "inbox", history, 0), [0, 1, 2, 3, 4, 5]);
    assert_eq!(record_new_images(&scratch, "inbox", history, 1), [0; 0]);
    fs::rename(scratch.path("inbox/1.png"), scratch.path("inbox/renamed.png")).unwrap();
    scratch.shade("inbox/2.png", 20);
    scratch.shade("inbox/7.png", 70);
    assert_eq!(record_new_images(&scratch, "inbox", history, 1), [20, 70]);
    fs::rename(scratch.path("inbox"), scratch.path("moved")).unwrap();
    assert_eq!(record_new_images(&scratch, "moved", history, 2), [0; 0]);
    assert_eq!(history.count_images(), 8);
}

#[test]
fn repeated_frames_and_repeated_sources_are_counted() {
    let (scratch, history) = (Scratch::new(), &mut History::default());
    (0..3).for_each(|index| scratch.shade(&format!("camera/{index}.png"), 9));
    assert_eq!(record_new_images(&scratch, "camera,camera", history, 0), [9; 6]);
    (3..8).for_each(|index| scratch.shade(&format!("camera/{index}.png"), 9));
    assert_eq!(record_new_images(&scratch, "camera", history, 1), [9; 2]);
}

#[test]
fn another_source_with_a_frame_in_common_is_learned_whole() {
    let (scratch, history) = (Scratch::new(), &mut History::default());
    write_shades(&scratch, "monday", 0..5);
    write_shades(&scratch, "tuesday", 4..9);
    record_new_images(&scratch, "monday", history, 0);
    assert_eq!(record_new_images(&scratch, "tuesday", history, 1), [4, 5, 6, 7, 8]);
}

#[test]
fn a_truncated_stream_leaves_its_remainder_to_be_learned() {
    let (scratch, history) = (Scratch::new(), &mut History::default());
    write_shades(&scratch, "inbox", 0..6);
    record_new_images(&scratch, "inbox", history, 0);
    history.truncate_stream(0, 4);
    assert_eq!(record_new_images(&scratch, "inbox", history, 1), [4, 5]);
}

#[test]
fn hold_out_is_stratified_when_labels_cycle() {
    let scratch = Scratch::new();
    let pixels: Vec<u8> = (0..200).flat_map(|shade| [shade; 64]).collect();
    scratch.array("x.npy", "|u1", &[200, 8, 8], &pixels);
    scratch.array("y.npy", "|u1", &[200], &(0..200).map(|index| index % 10).collect::<Vec<u8>>());
    let scenario = scratch.describe("[[segment]]\nsource = 'x.npy'\nlabels = 'y.npy'\nhold_out = 20").unwrap();
    let mut class_counts = [0; 10];
    shades(&scenario.test_images(0, 200).unwrap()).iter().for_each(|shade| class_counts[*shade as usize % 10] += 1);
    assert_eq!(class_counts, [2; 10]);
}

#[test]
fn held_out_images_stay_fixed_as_the_source_grows_and_their_copies_are_not_learned() {
    let (scratch, history) = (Scratch::new(), &mut History::default());
    write_shades(&scratch, "photos", 0..20);
    scratch.write("stream.toml", "[[segment]]\nsource = 'photos'\nhold_out = 5");
    let read_held_out =
        |history: &History| shades(&open_tracked(&scratch, "stream.toml", history).test_images(0, 99).unwrap());
    let expected = read_held_out(history);
    assert_eq!(record_new_images(&scratch, "stream.toml", history, 0).len(), 15);
    write_shades(&scratch, "photos", 20..120);
    scratch.shade("photos/copy.png", expected[0]);
    assert_eq!(read_held_out(history), expected);
    assert_eq!(record_new_images(&scratch, "stream.toml", history, 1), Vec::from_iter(20..120));
}

#[test]
fn test_images_that_were_trained_on_are_counted_and_removed() {
    let scratch = Scratch::new();
    write_shades(&scratch, "train", 0..10);
    write_shades(&scratch, "test", 7..12);
    scratch.write("stream.toml", "[[segment]]\nsource = 'train'\ntest = 'test'");
    let mut scenario = open_tracked(&scratch, "stream.toml", &History::default());
    assert_eq!(scenario.remove_trained_test_images(&History::default()), 3);
    assert_eq!(shades(&scenario.test_images(0, 99).unwrap()), [10, 11]);
}

#[test]
fn the_digest_depends_on_content_and_not_on_names() {
    let scratch = Scratch::new();
    write_shades(&scratch, "a", 0..4);
    (0..4).for_each(|shade| scratch.shade(&format!("b/frame{shade}.png"), shade));
    let compute_digest = |spec| open_tracked(&scratch, spec, &History::default()).compute_content_digest();
    assert_eq!(compute_digest("a"), compute_digest("b"));
    scratch.shade("b/frame2.png", 99);
    assert_ne!(compute_digest("a"), compute_digest("b"));
}

#[test]
fn a_missing_path_is_found_under_its_renamed_parent() {
    let scratch = Scratch::new();
    write_shades(&scratch, "new/data/photos", 0..1);
    write_shades(&scratch, "new/photos", 0..1);
    let [old, new] = ["old", "new"].map(|name| format!("mnist,{}/data/photos", scratch.path(name).display()));
    let anchors = [scratch.path("new/runs/first")];
    assert_eq!(relocate_stream(&old, &anchors), Some(new.clone()));
    assert_eq!(relocate_stream(&new, &anchors), None);
    assert_eq!(relocate_stream(&format!("{old}-absent"), &anchors), None);
}
