#!/usr/bin/env bash
# interrupts.sh BUILD PERCENT [OPTION...]: under `ecotlb run` with the options, mapping, touching
# and unmapping a page beside a busy thread takes that much fewer interrupts. Nothing is timed.
set -euo pipefail
shopt -s inherit_errexit

build=$1 percent=$2
shift 2
(($(nproc) > 1)) || { echo 'skipped: needs two CPUs' && exit 77; }
grep -q TLB: /proc/interrupts || { echo 'skipped: needs a TLB row in /proc/interrupts' && exit 77; }

count() {
	awk '$1 == "TLB:" { for (i = 2; i <= NF; i++) total += $i; print total }' /proc/interrupts
}

# In a million cycles. The start and end of the process count against it.
interrupts() {
	local before cycles
	before=$(count)
	cycles=$("$@" "$build/ecotlb-micro" cycle 1 1000)
	echo $((($(count) - before) * 1000000 / ${cycles% *}))
}

stock=$(interrupts env)
lazy=$(interrupts "$build/ecotlb" run "$@" --)
echo "interrupts a million cycles: $stock on the kernel alone, and $lazy under ecotlb run $*"
((stock > 100000)) || { echo 'skipped: needs a kernel that flushes by interrupts' && exit 77; }
((lazy * 100 <= stock * (100 - percent)))
