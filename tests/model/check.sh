#!/usr/bin/env bash
# check.sh MODEL [-DFAULT]: searches every state of the model, and prints Spin's report.
set -euo pipefail

command -v spin >/dev/null || { echo "skipped: spin is not installed"; exit 77; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$1" "$work/model.pml"
shift
cd "$work"

spin "$@" -a model.pml
cc -O1 -w -DSAFETY -DNOFAIR -DCOLLAPSE -o pan pan.c
./pan -m100000 -w24 -n | tee report
# Spin exits with 0 whatever it finds.
grep -q 'errors: 0' report && ! grep -qE 'not completed|depth too small|out of memory' report
