//! A sweep as Slurm job arrays.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use tfcl_core::{Error, Result};
use tfcl_data::output::{OutputFile, Overwrite};

use super::Sweep;

/// Slurm's default `MaxArraySize`.
const DEFAULT_ARRAY_SIZE: usize = 1001;
const SCRIPT_START: &str = "#!/usr/bin/env bash\ncells=(";

impl Sweep {
    /// Submits one job for each pending run, in as many arrays as the cluster's limit needs. Returns their numbers,
    /// separated by commas, if any run was pending.
    ///
    /// Each job runs `program sweep FILE --cell NAME` with `arguments`, and gets a GPU if they have `--device=cuda`.
    /// Slurm ends a pre-empted job with SIGTERM, on which it saves a checkpoint, and queues it again, on which it resumes.
    pub fn submit(&self, program: &Path, arguments: &[impl AsRef<OsStr>]) -> Result<Option<String>> {
        let names: Vec<_> = self.pending().into_iter().map(|cell| cell.name.as_str()).collect();
        if names.is_empty() {
            return Ok(None);
        }
        let words = [program.as_os_str(), "sweep".as_ref(), self.file.as_os_str()];
        let words = words.into_iter().chain(arguments.iter().map(AsRef::as_ref));
        let needs_gpu = words.clone().any(|word| word == "--device=cuda") && !requests_gpus(&self.slurm);
        let command = shlex::bytes::try_join(words.map(OsStr::as_encoded_bytes)).map_err(Error::input)?;

        let (directory, mut arrays) = (self.out.join("slurm"), Vec::new());
        for (index, names) in names.chunks(query_array_size()?).enumerate() {
            let script_name = if index == 0 { "job.sh".to_owned() } else { format!("job-{}.sh", index + 1) };
            let start =
                format!("{SCRIPT_START}{})\nexec ", shlex::try_join(names.iter().copied()).map_err(Error::input)?);
            let script = [start.as_bytes(), &command, b" --cell \"${cells[$SLURM_ARRAY_TASK_ID]}\"\n"].concat();
            let overwrite = Overwrite::OwnOrMatching(|text| text.starts_with(SCRIPT_START)).or_forced(self.force);
            OutputFile::claim(directory.join(&script_name), overwrite)?.write_bytes(&script)?;
            arrays.push((script_name, names.len()));
        }

        let mut jobs = Vec::new();
        for (script_name, task_count) in arrays {
            let mut sbatch = Command::new("sbatch");
            sbatch.current_dir(&directory);
            sbatch.args(["--parsable", "--job-name=tfcl", "--requeue", "--open-mode=append", "--output=%A_%a.log"]);
            sbatch.arg(format!("--array=0-{}", task_count - 1)).args(needs_gpu.then_some("--gpus=1"));
            match read_output(sbatch.args(&self.slurm).arg(script_name)) {
                Ok(job) => jobs.push(job),
                Err(error) if jobs.is_empty() => return Err(error),
                Err(error) => {
                    let queued = jobs.join(",");
                    return Err(Error::input(format!("{error}; submit the sweep again once job {queued} has ended")));
                }
            }
        }
        Ok(Some(jobs.join(",")))
    }
}

fn read_output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().map_err(|error| Error::input(format!("cannot run Slurm's {program}: {error}")))?;
    if !output.status.success() {
        return Err(Error::input(String::from_utf8_lossy(&output.stderr).trim()));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Returns the most tasks of one array. Submitting does not need `scontrol`, so without it the default applies.
fn query_array_size() -> Result<usize> {
    match parse_array_size(&read_output(Command::new("scontrol").args(["show", "config"])).unwrap_or_default()) {
        0 => Err(Error::input("this cluster has job arrays disabled: its `MaxArraySize` is 0")),
        size => Ok(size),
    }
}

/// Returns the smaller of `MaxArraySize` and the scheduler's `max_array_tasks` in `config`.
fn parse_array_size(config: &str) -> usize {
    let parse_value = |key: &str| {
        let mut entries = config.lines().filter_map(|line| line.split_once('=')).flat_map(|(name, value)| {
            value.split(',').filter_map(|option| option.split_once('=')).chain([(name, value)])
        });
        entries.find(|(name, _)| name.trim() == key)?.1.trim().parse::<usize>().ok()
    };
    parse_value("MaxArraySize").unwrap_or(DEFAULT_ARRAY_SIZE).min(parse_value("max_array_tasks").unwrap_or(usize::MAX))
}

/// Whether the options of `sbatch` ask for GPUs. A value may follow its option as the next word.
fn requests_gpus(options: &[String]) -> bool {
    let requests = |(index, option): (usize, &String)| {
        let value = option.split_once('=').map(|(_, value)| value).or(options.get(index + 1).map(String::as_str));
        let is_resource_list = option.starts_with("--gres") || option.starts_with("--tres-per-task");
        option.starts_with("--gpus")
            || option.starts_with("-G")
            || (is_resource_list && value.is_some_and(|list| list.contains("gpu")))
    };
    options.iter().enumerate().any(requests)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_array_size_is_the_lower_of_two_limits() {
        assert_eq!(parse_array_size("MaxJobCount = 10000\nMaxArraySize            = 4001\n"), 4001);
        assert_eq!(parse_array_size("MaxArraySize = 4001\nSchedulerParameters = bf_continue,max_array_tasks=50"), 50);
        assert_eq!(parse_array_size(""), 1001);
    }

    #[test]
    fn gpu_requests_are_recognised_in_each_spelling() {
        let test = |line: &str| requests_gpus(&line.split(' ').map(str::to_owned).collect::<Vec<_>>());
        assert!(
            ["--gres=gpu:2", "--gres gpu:a100:1", "-G2", "--gpus-per-node=1", "--tres-per-task=gres/gpu=1"]
                .into_iter()
                .all(test)
        );
        assert!(!["--partition=gpu", "--gres=tmp:10G -p gpu", "--gpu-freq=high", "--time=5"].into_iter().any(test));
    }
}
