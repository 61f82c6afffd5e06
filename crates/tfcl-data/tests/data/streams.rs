use tfcl_core::Images;
use tfcl_data::{Options, Scenario};

use crate::support::*;

fn sorted(images: &Images) -> Vec<&[u8]> {
    let mut images: Vec<_> = images.iter().collect();
    images.sort_unstable();
    images
}

#[test]
fn the_sample_is_the_start_of_mnist_then_of_fashion_mnist() {
    let scenario = Scratch::new().open("sample").unwrap();
    let first_labels = |domain| {
        let labels = scenario.test_batches(domain, 5, 5).unwrap().next().unwrap().unwrap().labels;
        Vec::from_iter(labels.into_iter().map(|label| scenario.classes()[label.unwrap() as usize].as_str()))
    };
    assert_eq!(first_labels(0), ["7", "2", "1", "0", "4"]);
    assert_eq!(first_labels(1), ["ankle-boot", "pullover", "trouser", "trouser", "shirt"]);
    assert_eq!(scenario.overall_test_images(1000).unwrap().len(), 400);
}

#[test]
fn a_returning_set_is_one_domain_in_a_new_order() {
    let scenario = Scratch::new().open("sample-mnist, sample-fashion,sample-mnist").unwrap();
    assert_eq!(Vec::from_iter(scenario.segments().iter().map(|segment| segment.domain)), [0, 1, 0]);
    let images = all(&scenario).images;
    let (first, again) = (images.slice(0..4000), images.slice(8000..12000));
    assert!(first != again && sorted(&first) == sorted(&again));
}

#[test]
fn the_seed_sets_the_order_of_named_sets_only() {
    let scratch = Scratch::new();
    (0..9).for_each(|n| scratch.shade(&format!("f/{n}.png"), n));
    let open = |spec, seed| Scenario::open(spec, &Options { seed, ..scratch.options() }).unwrap();
    assert!(all(&open("sample", 1)) == all(&open("sample", 1)));
    assert!(all(&open("sample", 1)) != all(&open("sample", 2)));
    assert_ne!(open("sample", 1).fingerprint(), open("sample", 2).fingerprint());
    assert_eq!(shades(&all(&open("f", 1)).images), Vec::from_iter(0..9));
}

#[test]
fn resuming_from_any_batch_gives_the_same_batches() {
    let scratch = Scratch::new();
    (0..11).for_each(|n| scratch.shade(&format!("f/{n}.png"), n));
    for n in [0, 4, 10] {
        scratch.write(&format!("f/{n}.png"), "damaged");
    }
    let scenario = scratch.open("f").unwrap();
    let from = |position| Vec::from_iter(scenario.batches(position, 4).map(Result::unwrap));
    let whole = from(0);
    assert_eq!(Vec::from_iter(whole.iter().map(|batch| (batch.images.len(), batch.next))), [(4, 6), (4, 10), (0, 11)]);
    whole.iter().enumerate().for_each(|(done, batch)| assert_eq!(from(batch.next), whole[done + 1..]));
    assert_eq!(shades(&scenario.stream().next().unwrap().unwrap()), [1, 2, 3, 5, 6, 7, 8, 9]);
}

#[test]
fn the_fingerprint_follows_the_files_and_not_their_place() {
    let scratch = Scratch::new();
    let fingerprint = |spec| scratch.open(spec).unwrap().fingerprint();
    scratch.shade("f/a.png", 0);
    let first = fingerprint("f");
    std::fs::rename(scratch.path("f"), scratch.path("g")).unwrap();
    assert_eq!(fingerprint("g"), first);
    std::fs::rename(scratch.path("g/a.png"), scratch.path("g/b.png")).unwrap();
    assert_ne!(fingerprint("g"), first);

    let [zeros, ones] = [0, 1].map(|value| {
        scratch.array("a.npy", "|u1", &[2, 8, 8], &[value; 128]);
        fingerprint("a.npy")
    });
    assert_ne!(zeros, ones);
}

#[test]
fn the_canonical_spec_reopens_the_stream_from_elsewhere() {
    let scratch = Scratch::new();
    scratch.shade("cats, dogs/a.png", 1);
    scratch.shade("trailing,/b.png", 2);
    scratch.write("s.toml", "[[segment]]\nsource = 'cats, dogs'");
    for spec in ["cats, dogs", "trailing,,,sample,cats,, dogs/", "s.toml"] {
        let scenario = scratch.open(spec).unwrap();
        assert_eq!(Scratch::new().open(&scenario.canonical()).unwrap().fingerprint(), scenario.fingerprint());
    }
}

#[test]
fn files_without_a_test_split_are_all_streamed_and_sampled_evenly() {
    let scratch = Scratch::new();
    (0..12).for_each(|n| scratch.shade(&format!("f/{n}.png"), n));
    let scenario = scratch.open("f").unwrap();
    assert_eq!((scenario.len(), scenario.domains()[0].held_out), (12, false));
    assert_eq!(shades(&scenario.test_images(0, 3).unwrap()), [2, 6, 10]);
    assert_eq!(shades(&scenario.train_images(0, 3).unwrap()), [0, 4, 8]);
}

#[test]
fn folders_of_one_name_are_separate_domains_that_share_classes() {
    let scratch = Scratch::new();
    ["a/train/dog/1.png", "b/train/cat/1.png", "b/train/dog/1.png"].iter().for_each(|name| scratch.shade(name, 0));
    let scenario = scratch.open("a/train,b/train").unwrap();
    assert_ne!(scenario.domains()[0].name, scenario.domains()[1].name);
    assert_eq!(all(&scenario).labels, [Some(0), Some(1), Some(0)]);
}

#[test]
fn a_wrong_name_or_size_is_explained() {
    let scratch = Scratch::new();
    assert_says(&message(scratch.open("sample,minst")), &["minst", "fashion-mnist", "split-mnist"]);
    assert_says(&message(scratch.open("sample,")), &["empty"]);
    for size in [7, 257] {
        assert_says(
            &message(Scenario::open("sample", &Options { size, ..scratch.options() })),
            &["`size`", "8 to 256"],
        );
    }
}
