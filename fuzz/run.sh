#!/bin/sh
# usage: fuzz/run.sh SECONDS [TARGET...]      Fuzzes each target, by default all, for that long.
set -eu
cd "$(dirname "$0")"
seconds=${1:?usage: fuzz/run.sh SECONDS [TARGET...]}
shift
[ $# -gt 0 ] || set -- $(ls seeds)

TMPDIR=$(mktemp -d)
export TMPDIR
trap 'rm -r "$TMPDIR"' EXIT

# The readers hold no unsafe code, so no sanitiser is needed, and stable Rust will do.
cargo fuzz build --sanitizer none --debug-assertions --codegen-units 16 --target-dir target
programs=target/$(rustc --print host-tuple)/release

# A runaway allocation then fails, which counts as a crash, even if its pages are never touched.
ulimit -v 1048576
for target; do
    mkdir -p "corpus/$target" "artifacts/$target"
    "$programs/$target" "corpus/$target" "seeds/$target/" -artifact_prefix="artifacts/$target/" \
        -max_total_time="$seconds" -timeout=10 -max_len=16384
done
