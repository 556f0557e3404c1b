#!/usr/bin/env bash
# run.sh BUILD container|one-cpu|gaps: confined so, each command works, or says what to grant.
set -euo pipefail
# shellcheck source=tests/common.sh
source "${BASH_SOURCE[0]%/*}/../common.sh"

PATH=$1:$1/tests/hazards:$1/tests/profile:$PATH
figures=${BASH_SOURCE[0]%/*}/../../lib/compare/figures.csv
enter_scratch

mapfile -t cpus < <(awk '/^Cpus_allowed_list/ { n = split($2, parts, ",")
	for (i = 1; i <= n; i++) { m = split(parts[i], ends, "-"); for (cpu = ends[1]; cpu <= ends[m]; cpu++) print cpu } }' /proc/self/status)
case $2 in
container) confined=("$1/tests/confined/confine") ;;
one-cpu) confined=(taskset -c "${cpus[-1]}") ;;
gaps)
	((${#cpus[@]} >= 4)) || skip 'four CPUs'
	confined=(taskset -c "${cpus[1]},${cpus[3]}")
	;;
esac
ecotlb() {
	"${confined[@]}" ecotlb "$@"
}

ecotlb run --no-reuse --json - -- hazards --churn 1500 | grep -E '"deferred": 1500,.*"batches": [1-9]'
ecotlb emulate --cores 2 --ops 30 --policy pcid,ecotlb --json | grep '"violations": 0'
ecotlb emulate --engine sim --cores 3 --ops 30 --policy ecotlb --json | grep '"violations": 0'
if [[ $2 != gaps ]]; then # which needs the four CPUs of a guest, and this would take minutes there
	grep eco.munmap16.gain "$figures" >one-row
	ecotlb compare --figures one-row | tee table
	grep -E 'eco.munmap16.gain .* within' table
fi
ecotlb doctor >findings

case $2 in
container)
	grep -E 'eco.munmap16.gain +49.6 % +[0-9.]+ % .*ecotlb run' table
	expect 1 'CAP_BPF and CAP_PERFMON' ecotlb top 1 1
	expect 1 'CAP_BPF and CAP_PERFMON' ecotlb record -- true
	expect 1 'allow that call in the seccomp filter' ecotlb emulate --engine uffd
	expect 1 'for Docker, --cap-add SYS_PTRACE' ecotlb run --far file:. --local 4M -- true
	expect 77 'userfaultfd is denied; run as root' "${confined[@]}" "$1/tests/far/far_table"
	grep -A2 'missing.*dropping many ranges' findings | grep SYS_PTRACE
	;;
one-cpu)
	grep 'unavailable.*one CPU' table
	expect 1 'two CPUs' ecotlb calibrate --json
	;;
gaps)
	if grep -q 'ok .*flushes fire events' findings; then
		ecotlb record -- causes munmap 300
		ecotlb report --json | grep "\"victim\": ${cpus[3]}\|\"cpu_map\": null"
	fi
	;;
esac
[[ $2 == container ]] || grep -q 'missing.*far.h *userfaultfd$' findings || "${confined[@]}" "$1/tests/far/far-linked" rescue
