//! Users' names, as they are written into tables and messages.

use std::path::Path;

pub use tfcl_core::text::{escape_control_characters, format_path, print_diagnostic};
use tfcl_core::{Error, Result, files};

/// Serialises `path` as a string, with U+FFFD for bytes that are not UTF-8.
pub(crate) fn serialize_path<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

/// Escapes the control characters of `text` except its newlines and tabs.
pub fn escape_within_lines(text: &str) -> String {
    let escape_line = |line: &str| line.split('\t').map(escape_control_characters).collect::<Vec<_>>().join("\t");
    text.split('\n').map(escape_line).collect::<Vec<_>>().join("\n")
}

/// Writes a CSV file in which no cell is a formula.
pub fn write_csv<'a>(path: &Path, rows: impl IntoIterator<Item = impl IntoIterator<Item = &'a str>>) -> Result<()> {
    files::write_atomically(path, &encode_csv(rows)?)
}

pub(crate) fn encode_csv<'a>(rows: impl IntoIterator<Item = impl IntoIterator<Item = &'a str>>) -> Result<Vec<u8>> {
    let mut table = csv::Writer::from_writer(Vec::new());
    for row in rows {
        table.write_record(row.into_iter().map(spreadsheet_text)).map_err(Error::input)?;
    }
    table.into_inner().map_err(Error::input)
}

/// Keeps a spreadsheet from taking text for a formula.
pub fn spreadsheet_text(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']) && text.parse::<f64>().is_err();
    if is_formula { format!("'{text}") } else { text.to_owned() }
}

/// Keeps Markdown from taking text for markup.
pub fn markdown_text(text: &str) -> String {
    let escape = |c: char| match c {
        '\n' | '\r' => " ".to_owned(),
        _ if r"\`*_[]<>|&~$".contains(c) => format!("\\{c}"),
        _ => c.to_string(),
    };
    text.chars().map(escape).collect()
}

/// The first few `names`, on one line.
pub fn listed(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 10;
    let shown = names.iter().take(SHOWN).map(AsRef::as_ref);
    shown.chain((names.len() > SHOWN).then_some("...")).map(escape_control_characters).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_text() {
        assert_eq!(spreadsheet_text("=1+2"), "'=1+2");
        assert_eq!(spreadsheet_text("-0.5"), "-0.5");
        assert_eq!(markdown_text("a|<b>\n"), r"a\|\<b\> ");
    }
}
