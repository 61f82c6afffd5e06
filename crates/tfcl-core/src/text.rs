//! Printing names that come from users' files.

use std::fmt::Display;
use std::io::Write;
use std::path::Path;

/// Prints a line on standard error. If that is closed or full, the line is lost and the work goes on.
pub fn print_diagnostic(line: impl Display) {
    writeln!(std::io::stderr(), "{}", escape_control_characters(&line.to_string())).ok();
}

/// Replaces control characters by escape sequences such as `\n`, so that `text` cannot break a line or drive a terminal.
pub fn escape_control_characters(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() }).collect()
}

/// Formats `path` for a message. Control characters are escaped, and so are bytes that are not UTF-8, as in `caf\xe9`.
pub fn format_path(path: &Path) -> String {
    let chunks = path.as_os_str().as_encoded_bytes().utf8_chunks();
    chunks
        .map(|chunk| format!("{}{}", escape_control_characters(chunk.valid()), chunk.invalid().escape_ascii()))
        .collect()
}
