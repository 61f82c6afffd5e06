//! Sorting, normalising and listing the names of files and classes.

use std::fmt::Write;

use unicode_normalization::UnicodeNormalization;

/// Returns the one spelling under which a class is known: Unicode NFC, with each byte that is not UTF-8 as `\xNN`.
pub fn normalize_name(name: impl AsRef<[u8]>) -> String {
    let mut normalized = String::new();
    for chunk in name.as_ref().utf8_chunks() {
        normalized.extend(chunk.valid().nfc());
        chunk.invalid().iter().for_each(|byte| _ = write!(normalized, "\\x{byte:02x}"));
    }
    normalized
}

/// Returns a key that sorts runs of digits by value and letters without case. The name itself breaks ties.
pub(crate) fn compute_natural_key(name: &[u8]) -> Vec<u8> {
    let mut key = Vec::new();
    for run in name.chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            let number = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
            key.extend([b'0', number.len().min(255) as u8]);
            key.extend(number);
        } else {
            key.push(run[0].to_ascii_lowercase());
        }
    }
    [&key, &[0][..], name].concat()
}

/// Joins `names` with commas, eliding the middle ones if there are more than `max_count`.
pub(crate) fn join_names(names: impl IntoIterator<Item = impl AsRef<str>>, max_count: usize) -> String {
    let names: Vec<_> = names.into_iter().collect();
    let mut names: Vec<_> = names.iter().map(AsRef::as_ref).collect();
    if names.len() > max_count {
        names.splice(max_count - 2..names.len() - 1, ["..."]);
    }
    names.join(", ")
}
