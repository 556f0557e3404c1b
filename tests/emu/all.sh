#!/usr/bin/env bash
# all.sh ECOTLB ENGINE CORES: every scheme on every workload has no violation, and reuses frames.
set -euo pipefail

ecotlb=$1
if ! why=$("$ecotlb" emulate --engine "$2" --policy ipi --ops 1 2>&1); then
	[[ $why == *"needs userfaultfd"* ]] && echo "skipped: $why" && exit 77
fi

# Virtual time passes more slowly.
slice=2ms
[[ $2 != sim ]] || slice=200us

# anon and mprotect free nothing, and apache's one file stays cached. reuse frees after 256
# mappings, which msync needs over 4,096 operations to make.
# Each core needs several operations, or it may fault only before any core has freed.
for work in munmap:300 'munmap:20 --pages 70' madvise:300 web:600 swap:1000 'numa:3200 --footprint 64' cow:1500 msync:4500 \
	apache:300 canneal:24 dedup:200 pbzip2:100 mprotect:100 migrate:600 reclaim:16 anon:500 tiering:1800 random:1500 'random:1000 --slots 2 --tlb 16 --atlb-sets 4 --invtbl-sets 2' \
	'random:1000 --kpti --no-invpcid'; do
	echo "$work"
	# shellcheck disable=SC2086 # the options are words
	results=$("$ecotlb" emulate --json --engine "$2" --cores "$3" --slice $slice --workload "${work%%:*}" --ops ${work#*:})
	[[ $results == *'"violations": 0'* ]]
	[[ $work =~ ^(anon|apache|mprotect) || ! $results =~ \"frames_reused\":\ 0 ]]
done
