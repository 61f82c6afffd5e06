//! Downloads, from a server on the loopback interface.

use flate2::{Compression, write::GzEncoder};

use super::*;
use crate::download::Digest;
use crate::download::test_server::{TestServer, build_response};
use crate::formats::cifar;

/// The MD5 of "abc", from RFC 1321.
const ABC: &str = "900150983cd24fb0d6963f7d28e17f72";

/// Answers one request, and returns the server's URL.
fn serve(status: &str, length: usize, body: &[u8]) -> String {
    TestServer::start(vec![build_response(status, length, body)]).url
}

#[test]
fn a_missing_file_is_fetched_and_a_present_one_is_left_alone() {
    let (data, site) = (tempfile::tempdir().unwrap(), serve("200 OK", 3, b"abc"));
    let (remote, folder) = (Remote { site: &site, file: "a.gz", md5: ABC }, data.path().join("set"));
    assert_eq!(fs::read(remote.locate(&folder).unwrap()).unwrap(), b"abc");
    fs::write(folder.join("a.gz"), "a subset").unwrap();
    assert_eq!(fs::read(remote.locate(&folder).unwrap()).unwrap(), b"a subset");
}

#[test]
fn a_failed_download_leaves_nothing_and_says_what_to_put_where() {
    let failures = [("200 OK", 3, "abd", "checksum"), ("404 Not Found", 0, "", "404")];
    for (status, length, body, cause) in failures {
        let (data, site) = (tempfile::tempdir().unwrap(), serve(status, length, body.as_bytes()));
        let message = Remote { site: &site, file: "a.gz", md5: ABC }.locate(data.path()).unwrap_err().to_string();
        let parts = [cause, &format!("{site}/a.gz"), &data.path().join("a.gz").display().to_string()];
        assert!(parts.iter().all(|part| message.contains(part)), "{message}");
        assert!(fs::read_dir(&data).unwrap().all(|entry| entry.unwrap().file_name() == "a.gz.lock"));
    }
}

#[test]
fn an_archive_is_fetched_once_and_only_its_known_members_are_unpacked() {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (name, label) in [("root/1.bin", 1), ("root/readme.html", 0), ("root/2.bin", 2), ("root/test.bin", 3)] {
        let mut header = tar::Header::new_gnu();
        header.set_size(3073);
        tar.append_data(&mut header, name, &[label; 3073][..]).unwrap();
    }
    let bytes = tar.into_inner().unwrap().finish().unwrap();
    let md5: String = Md5::digest(&bytes).iter().map(|byte| format!("{byte:02x}")).collect();
    let (data, site) = (tempfile::tempdir().unwrap(), serve("200 OK", bytes.len(), &bytes));
    let remote = Remote { site: &site, file: "a.tar.gz", md5: &md5 };
    let archive = Archive { remote, root: "root", members: [&["1.bin", "2.bin"], &["test.bin"]] };
    let load = |split| archive.load(data.path(), split, cifar::read10);
    assert_eq!(load(Split::Train).unwrap().labels(), [1, 2]);
    assert_eq!(load(Split::Test).unwrap().labels(), [3]);
    // The archive, its lock and three members.
    assert_eq!(fs::read_dir(&data).unwrap().count(), 5);

    fs::remove_file(data.path().join("1.bin")).unwrap();
    fs::write(data.path().join("a.tar.gz"), &bytes[..bytes.len() - 4]).unwrap();
    assert!(load(Split::Train).unwrap_err().to_string().contains("a.tar.gz: cannot be unpacked"));
}
