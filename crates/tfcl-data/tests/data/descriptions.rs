use crate::support::*;

/// Four images of each of five classes. An image's shade is ten times its class, plus its number.
fn pets() -> Scratch {
    let scratch = Scratch::new();
    for (class, name) in (0..).zip(["ant", "bee", "cat", "dog", "eel"]) {
        (0..4).for_each(|n| scratch.shade(&format!("pets/{name}/{n}.png"), class * 10 + n));
    }
    scratch
}

#[test]
fn classes_are_chosen_split_and_limited() {
    let scratch = pets();
    let scenario =
        scratch.describe("[[segment]]\nsource = 'pets'\nclasses = ['eel', 0, 'cat']\nsplit = 2\nlimit = 5").unwrap();
    assert_eq!(shades(&all(&scenario).images), [0, 1, 2, 3, 40, 20, 21, 22, 23]);
    assert_eq!(Vec::from_iter(scenario.domains().iter().map(|domain| &domain.name)), ["pets (eel, ant)", "pets (cat)"]);
    assert_eq!(scenario.segments()[1].range, 5..9);
}

#[test]
fn shuffling_can_be_switched_either_way() {
    let scratch = pets();
    let mut shuffled = shades(&all(&scratch.describe("[[segment]]\nsource = 'pets'\nshuffle = true").unwrap()).images);
    assert!(!shuffled.is_sorted());
    shuffled.sort_unstable();
    assert_eq!(shuffled, shades(&scratch.load("pets", None).unwrap()));

    let ordered = scratch.describe("[[segment]]\nsource = 'sample-mnist'\nshuffle = false\nlimit = 4").unwrap();
    assert_eq!(all(&ordered).labels, [5, 0, 4, 1].map(Some));
}

#[test]
fn test_images_come_from_a_source_beside_the_file_or_are_held_out() {
    let scratch = pets();
    scratch.shade("streams/test/cat/0.png", 99);
    scratch.shade("streams/test/dog/0.png", 100);
    scratch.write("streams/s.toml", "[[segment]]\nsource = '../pets'\ntest = 'test'\nclasses = ['dog']");
    assert_eq!(shades(&scratch.open("streams/s.toml").unwrap().test_images(0, 9).unwrap()), [100]);

    let scenario = scratch.describe("[[segment]]\nsource = 'pets'\nhold_out = 5").unwrap();
    let held_out = shades(&scenario.test_images(0, 9).unwrap());
    assert_eq!(held_out.iter().map(|shade| shade / 10).collect::<Vec<_>>(), [0, 1, 2, 3, 4]);
    assert!(scenario.domains()[0].held_out && scenario.len() == 15);
    assert!(shades(&all(&scenario).images).iter().all(|shade| !held_out.contains(shade)));
}

#[test]
fn a_blurred_boundary_is_a_linear_ramp_that_keeps_each_side_in_order() {
    let scratch = Scratch::new();
    let toml = "[[segment]]\nsource = 'sample-mnist'\n[[segment]]\nsource = 'sample-fashion'";
    let [sharp, blurred] = [0, 4000].map(|blur| all(&scratch.describe(&format!("blur = {blur}\n{toml}")).unwrap()));
    let new: Vec<_> = blurred.labels.iter().map(|&label| label >= Some(10)).collect();
    for (thousand, expected) in new.chunks(1000).zip([0usize, 0, 125, 375, 625, 875, 1000, 1000]) {
        // A count out of 1,000 has a standard deviation of at most 16.
        let tolerance = if expected % 1000 == 0 { 0 } else { 50 };
        assert!(thousand.iter().filter(|&&new| new).count().abs_diff(expected) <= tolerance);
    }
    let mut order = Vec::from_iter(0..8000);
    order.sort_by_key(|&at| new[at]);
    assert_eq!(blurred.images.select(order), sharp.images);

    let short = pets().describe("[[segment]]\nsource = 'pets'\nsplit = 5\nblur = 1000").unwrap();
    assert_eq!(short.len(), 20);
}

#[test]
fn mistakes_are_named() {
    let scratch = pets();
    let cases = [
        ("shufle = true", "shufle"),
        ("name = ''", "`name`"),
        ("limit = 0", "limit"),
        ("limit = -1", "limit"),
        ("split = 6", "`split`"),
        ("classes = ['cow']", "no class `cow` among these 5: ant, bee"),
        ("classes = [5]", "no class `5`"),
        ("classes = ['ant', 0]", "twice"),
        ("classes = []", "empty"),
        ("classes = [1.5]", "name of a class"),
        ("hold_out = 20", "`hold_out`"),
        ("hold_out = 2\ntest = 'pets'", "cannot be combined"),
        ("test = 'pets/cat'\nsplit = 5", "labels of the same names"),
        ("layout = 'NHW'", "only to arrays"),
        ("array = 'x'", "only to an .npz"),
        ("labels = 'y.npy'", "must be a .csv"),
        ("test_labels = 'y.csv'", "needs `test`"),
        ("label_column = 'y'", "only to `labels` in a .csv"),
        ("class_depth = 2", "no images at depth 2"),
        ("[[segment]]\nsource = 'sample-mnist'\nrange = [0, 1]", "only to image files and arrays"),
        ("range = [1, 1]", "[black, white]"),
        ("[[segment]]\nsource = 'nowhere'", "segment 2"),
        ("[[segment]]\nsource = 'split-mnist'", "whole stream"),
        ("[[segment]]\nsource = 'pets/cat'\nsplit = 2", "needs labels"),
        ("[[segments]]", "segments"),
    ];
    for (line, problem) in cases {
        assert_says(&message(scratch.describe(&format!("[[segment]]\nsource = 'pets'\n{line}"))), &[problem]);
    }
    assert_says(&message(scratch.describe("")), &["stream.toml", "[[segment]]"]);
}
