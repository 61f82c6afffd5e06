use std::time::Duration;

use super::test_server::{TestServer, build_response};
use super::*;

/// The hashes of "abc", from RFC 1321 and FIPS 180.
const ABC_MD5: &str = "900150983cd24fb0d6963f7d28e17f72";
const ABC_SHA256: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
const FILES: [&str; 1] = ["model.safetensors"];

/// Downloads "abc" from a server with `responses`, over a partial file with `partial`. Returns the requests.
fn run_download(partial: &str, responses: Vec<Vec<u8>>) -> Result<Vec<String>, Failure> {
    let (directory, server) = (tempfile::tempdir().unwrap(), TestServer::start(responses));
    let client = Client { timeout: Duration::from_secs(2), initial_backoff: Duration::ZERO, token: None };
    fs::write(directory.path().join("a.partial"), partial).unwrap();
    let path = directory.path().join("a");
    let result = download_file::<Md5>(&client, &server.url, ABC_MD5, &path);
    assert_eq!(fs::read_to_string(path).ok().as_deref(), result.as_ref().ok().map(|()| "abc"));
    result.map(|()| server.get_requests())
}

#[test]
fn server_errors_disconnects_and_stalls_are_retried_from_the_last_byte() {
    let responses = vec![
        build_response("503 Unavailable", 0, ""),
        build_response("200 OK", 3, "a"),
        build_response("206 Partial\r\nContent-Range: bytes 1-2/3\r\nX-Stall: 1", 2, "b"),
        build_response("206 Partial\r\nContent-Range: bytes 2-2/3", 1, "c"),
    ];
    let requests = run_download("", responses).unwrap();
    let ranges: Vec<_> =
        requests.iter().map(|request| request.lines().find(|line| line.starts_with("range"))).collect();
    assert_eq!(ranges, [None, None, Some("range: bytes=1-"), Some("range: bytes=2-")]);
}

#[test]
fn a_partial_file_of_an_earlier_process_is_continued_or_replaced() {
    let (whole, rest) =
        (build_response("200 OK", 3, "abc"), build_response("206 Partial\r\nContent-Range: bytes 2-2/3", 1, "c"));
    let cases = [
        ("ab", vec![rest.clone()]),
        ("ab", vec![whole.clone()]),
        ("abc", vec![build_response("416 Not Satisfiable", 0, "")]),
        ("xy", vec![rest.clone(), whole.clone()]),
        ("a", vec![rest, whole]),
    ];
    for (partial, responses) in cases {
        assert_eq!(run_download(partial, responses.clone()).unwrap().len(), responses.len(), "{partial}");
    }
}

#[test]
fn retries_are_bounded_and_a_client_error_is_not_retried() {
    for (status, failure_count) in [("503 Unavailable", 5), ("404 Not Found", 1)] {
        let mut responses = vec![build_response(status, 0, ""); failure_count];
        responses.push(build_response("200 OK", 3, "abc"));
        assert!(run_download("", responses).unwrap_err().to_string().contains(&status[..3]));
    }
}

#[test]
fn concurrent_downloads_of_one_file_make_one_request() {
    let (directory, server) =
        (tempfile::tempdir().unwrap(), TestServer::start(vec![build_response("200 OK", 3, "abc"); 4]));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| fetch::<Md5>(&server.url, ABC_MD5, &directory.path().join("a")).unwrap());
        }
    });
    assert_eq!(server.get_requests().len(), 1);
}

/// Returns a hub at `server` whose `HF_HOME` is `home`.
fn build_hub(server: &TestServer, home: &Path, variables: &[(&str, &str)]) -> Hub {
    let defaults = [("HF_ENDPOINT", server.url.as_str()), ("HF_HOME", home.to_str().unwrap())];
    let mut hub = Hub::from_variables(|name| {
        variables.iter().chain(&defaults).find(|(key, _)| *key == name).map(|(_, value)| value.into())
    });
    hub.client.initial_backoff = Duration::ZERO;
    hub
}

#[test]
fn the_hub_cache_is_used_and_offline_mode_makes_no_request() {
    let (home, server) =
        (tempfile::tempdir().unwrap(), TestServer::start(vec![build_response("404 Not Found", 0, "")]));
    let (cache, downloads) = (home.path().join("hub"), home.path().join("downloads"));
    let snapshot = cache.join("models--owner--name/snapshots/1234");
    tfcl_core::files::write_atomically(&snapshot.join(FILES[0]), b"abc").unwrap();
    tfcl_core::files::write_atomically(&cache.join("models--owner--name/refs/main"), b"1234").unwrap();
    let other_home = [("HF_HOME", downloads.to_str().unwrap()), ("HF_HUB_CACHE", cache.to_str().unwrap())];
    for variables in [&[][..], &other_home] {
        assert_eq!(
            build_hub(&server, home.path(), variables).locate_model("owner/name", &FILES, &downloads).unwrap(),
            snapshot
        );
    }
    let offline = build_hub(&server, home.path(), &[("HF_HUB_OFFLINE", "true")]);
    assert!(
        offline.locate_model("owner/other", &FILES, &downloads).unwrap_err().to_string().contains("HF_HUB_OFFLINE")
    );
    assert_eq!(server.get_requests(), [""; 0]);
}

#[test]
fn hub_weights_are_verified_and_the_token_stays_on_the_hub() {
    for (content, variables, token) in [("abc", &[("HF_TOKEN", "given")][..], "given"), ("abd", &[], "saved")] {
        let storage = TestServer::start(vec![build_response("200 OK", 3, content)]);
        let location = storage.url.replace("127.0.0.1", "localhost");
        let redirect =
            build_response(&format!("302 Found\r\nLocation: {location}\r\nX-Linked-Etag: \"{ABC_SHA256}\""), 0, "");
        let renamed = build_response("307 Moved\r\nLocation: /owner/renamed", 0, "");
        let (home, server) =
            (tempfile::tempdir().unwrap(), TestServer::start(vec![renamed, redirect.clone(), redirect]));
        fs::write(home.path().join("token"), "saved\n").unwrap();
        let result = build_hub(&server, home.path(), variables).locate_model("owner/name", &FILES, home.path());
        assert_eq!(home.path().join(FILES[0]).exists(), content == "abc");
        assert_eq!(result.is_err_and(|error| error.to_string().contains(ABC_SHA256)), content != "abc");
        let requests = server.get_requests();
        assert!(requests[1].starts_with("head /owner/renamed "), "{requests:?}");
        assert!(requests.iter().all(|request| request.contains(&format!("authorization: bearer {token}"))));
        assert!(!storage.get_requests()[0].contains("authorization"));
    }
}
