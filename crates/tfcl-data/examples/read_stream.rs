//! Lists a stream's segments, then reads it and reports the speed, loading included.
//!
//! ```text
//! cargo run -p tfcl-data --example read_stream -- msfirc [SIZE]
//! ```

use std::process::ExitCode;
use std::time::Instant;

use tfcl_core::{Error, Result};
use tfcl_data::{Options, Scenario};

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let spec = arguments.next().unwrap_or("sample".into());
    let size =
        arguments.next().map_or(Ok(Options::SIZE), |size| size.parse()).map_err(|e| Error::setting("size", e))?;

    let start = Instant::now();
    let scenario = Scenario::open(&spec, &Options { size, ..Options::default() })?;
    let count = scenario.stream().map(|images| Ok(images?.len())).sum::<Result<usize>>()?;
    let seconds = start.elapsed().as_secs_f64();

    for segment in scenario.segments() {
        println!("{:>14}  {}", format!("{:?}", segment.range), scenario.domains()[segment.domain].name);
    }
    println!("{count} images, fingerprint {:08x}", scenario.fingerprint());
    eprintln!("{seconds:.2} s, {:.0} images a second", count as f64 / seconds);
    Ok(())
}
