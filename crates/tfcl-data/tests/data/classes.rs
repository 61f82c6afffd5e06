//! Classes from directory names and from CSV files.

use tfcl_data::Scenario;

use crate::support::*;

/// Writes one image into each of `directories`, which are separated by spaces, under `root`.
fn write_tree(scratch: &Scratch, root: &str, directories: &str) {
    directories.split(' ').for_each(|directory| scratch.shade(&format!("{root}/{directory}/0.png"), 9));
}

/// Returns the class of each image, or `-`.
fn list_classes(scenario: &Scenario) -> Vec<&str> {
    all(scenario).labels.iter().map(|label| label.map_or("-", |label| &scenario.classes()[label as usize])).collect()
}

#[cfg(target_os = "linux")]
#[test]
fn unicode_forms_of_a_class_name_merge_and_distinct_bytes_stay_apart() {
    use std::os::unix::ffi::OsStrExt;
    let scratch = Scratch::new();
    write_tree(&scratch, "f", "caf\u{e9} cafe\u{301} caff x y");
    for (name, bytes) in [("f/x", b"caf\xe8"), ("f/y", b"caf\xe9")] {
        std::fs::rename(scratch.path(name), scratch.path("f").join(std::ffi::OsStr::from_bytes(bytes))).unwrap();
    }
    let scenario = scratch.open("f").unwrap();
    assert_eq!(scenario.classes(), ["caf\u{e9}", "caff", "caf\\xe8", "caf\\xe9"]);
    assert_eq!(all(&scenario).labels, [0, 1, 0, 2, 3].map(Some));
    assert_eq!(scratch.describe("[[segment]]\nsource = 'f'\nclasses = ['cafe\u{301}']").unwrap().len(), 2);
}

#[test]
fn classes_are_at_the_first_depth_where_the_tree_branches() {
    let cases: [(&str, &[&str]); 5] = [
        ("images/cat images/dog", &["cat", "dog"]),
        ("a/b/cat a/b/dog/night", &["cat", "dog"]),
        ("cat/images dog/images", &["cat", "dog"]),
        ("cat/tabby cat/tom dog/pug dog/terrier", &["cat", "dog"]),
        ("cat", &["cat"]),
    ];
    for (directories, expected) in cases {
        let scratch = Scratch::new();
        write_tree(&scratch, "f", directories);
        assert_eq!(scratch.open("f").unwrap().taught_classes().unwrap(), expected, "{directories}");
    }
}

#[test]
fn directories_that_may_be_splits_are_a_layout_error_until_class_depth_is_stated() {
    let scratch = Scratch::new();
    write_tree(&scratch, "f", "x/cat x/dog y/cat y/dog");
    write_tree(&scratch, "flat", "x/cat x/dog y");
    for name in ["f", "flat"] {
        let parts = ["depth 1 (x, y)", "depth 2 (cat, dog)", "`class_depth`"];
        assert_says(&message(scratch.open(name).unwrap().taught_classes()), &parts);
    }
    for (depth, expected) in [(1, ["x", "y"]), (2, ["cat", "dog"])] {
        let scenario = scratch.describe(&format!("[[segment]]\nsource = 'f'\nclass_depth = {depth}")).unwrap();
        assert_eq!(scenario.taught_classes().unwrap(), expected);
    }
}

/// Stored runs hold fingerprints of the image size, the file names, and the items with their top-level directories.
#[test]
fn the_fingerprint_does_not_depend_on_the_inferred_classes() {
    let scratch = Scratch::new();
    write_tree(&scratch, "f", "images/cat images/dog");
    let scenario = scratch.open("f").unwrap();
    let items = [0u32, 0, 0, 0, 1, 0].map(u32::to_le_bytes);
    let shape = scenario.shape().to_string();
    let hashed = [shape.as_bytes(), b"images/cat/0.png/images/dog/0.png/", items.as_flattened()];
    assert_eq!(scenario.fingerprint(), crc32fast::hash(&hashed.concat()));
}

#[test]
fn test_classes_that_are_absent_from_training_are_named() {
    let scratch = Scratch::new();
    write_tree(&scratch, "train", "cat dog");
    write_tree(&scratch, "test", "cat Dog");
    let scenario = scratch.describe("[[segment]]\nsource = 'train'\ntest = 'test'").unwrap();
    assert_says(&message(scenario.check_test_classes(&[])), &["absent from `source`: Dog.", "cat, dog"]);
    scenario.check_test_classes(&["Dog".into()]).unwrap();
}

/// Opens `photos/{0,1,2}.png` with `table` as its labels.
fn open_with_table(table: impl AsRef<[u8]>, keys: &str) -> tfcl_core::Result<Vec<String>> {
    let scratch = Scratch::new();
    (0..3).for_each(|index| scratch.shade(&format!("photos/{index}.png"), 9));
    scratch.write("labels.csv", table);
    let scenario = scratch.describe(&format!("[[segment]]\nsource = 'photos'\nlabels = 'labels.csv'\n{keys}"))?;
    Ok(list_classes(&scenario).into_iter().map(str::to_owned).collect())
}

#[test]
fn labels_are_read_from_a_csv_however_it_was_saved() {
    let tables = [
        "file,label\n0.png,1\n1.png,2\n2.png,1\n",
        "2.png,1\n0.png,1\n1.png,2",
        "\u{feff}Label;Image\r\n1; .\\photos\\0.png\r\n;\r\n2;\"1.png\"\r\n1;2.png\r\n",
        "Export\n\nid\tbreed\n0\t1\n1\t2\n2\t1\n3\t7\n",
        ",path,kind\n0,/data/photos/1.png,2\n1,/data/photos/0.png,1\n2,/data/photos/2.png,1\n3,/data/test/2.png,7\n",
        "name,width,class\n0.png,8,1\n1.png,8,2\n2.png,8,1\n",
    ];
    for table in tables {
        assert_eq!(open_with_table(table, "").unwrap(), ["1", "2", "1"], "{table}");
    }
    assert_eq!(open_with_table("0.png,\"a, b\"\n1.png,\n", "").unwrap(), ["a, b", "-", "-"]);
}

#[test]
fn an_ambiguous_or_contradictory_csv_is_rejected_with_what_it_holds() {
    let table = "file,species,sex\n0.png,cat,f\n1.png,dog,m\n2.png,cat,m\n";
    assert_says(&message(open_with_table(table, "")), &["labels.csv", "`label_column`", "file, species, sex"]);
    assert_eq!(open_with_table(table, "label_column = 'sex'").unwrap(), ["f", "m", "m"]);
    assert_says(&message(open_with_table(table, "label_column = 'age'")), &["`age`", "file, species, sex"]);
    let cases: [(&[u8], &str); 4] = [
        (b"0.png,cat\n0.png,dog", "two labels, `cat` and `dog`"),
        (b"a.jpg,cat", "such as `0.png`"),
        (b"", "empty"),
        (b"0.png,k\xe4fer", "not UTF-8"),
    ];
    for (table, problem) in cases {
        assert_says(&message(open_with_table(table, "")), &["labels.csv", problem]);
    }
}

#[test]
fn an_array_takes_one_label_per_row_of_a_csv() {
    let scratch = Scratch::new();
    scratch.array("x.npy", "|u1", &[2, 8, 8], &[9; 128]);
    let description = "[[segment]]\nsource = 'x.npy'\nlabels = 'y.csv'";
    for table in ["dog\ncat\n", ",animal\n0,dog\n1,cat\n"] {
        scratch.write("y.csv", table);
        assert_eq!(list_classes(&scratch.describe(description).unwrap()), ["dog", "cat"]);
    }
    scratch.write("y.csv", "label\ndog\n");
    assert_says(&message(scratch.describe(description)), &["y.csv", "2 images"]);
}
