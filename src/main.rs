//! The `tfcl` command.

mod cli;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::Parser;
use tfcl::core::Error;
use tfcl::text::escape_within_lines;

fn main() -> ExitCode {
    let arguments = cli::Arguments::parse();
    let (line, status) = match arguments.command.run(&arguments.machine) {
        Ok(reply) => {
            (if arguments.json { reply.json.to_string() } else { escape_within_lines(&reply.text) }, reply.status)
        }
        Err(error) => {
            let status = if matches!(error, Error::Cancelled) { cli::STOPPED } else { 1 };
            writeln!(std::io::stderr(), "error: {}", escape_within_lines(&error.to_string())).ok();
            if !arguments.json {
                return ExitCode::from(status);
            }
            (serde_json::json!({"error": error.to_string()}).to_string(), status)
        }
    };
    match writeln!(std::io::stdout(), "{line}") {
        // A reader that has exited, such as `head`, needs no more output.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            writeln!(std::io::stderr(), "error: cannot write to standard output: {error}").ok();
            ExitCode::FAILURE
        }
        _ => ExitCode::from(status),
    }
}
