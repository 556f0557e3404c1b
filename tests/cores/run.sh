#!/usr/bin/env bash
# run.sh BUILD CASE [OPTION...]: `ecotlb emulate -- COMMAND`, as its user sees it.
set -euo pipefail
here=$(realpath "${BASH_SOURCE[0]%/*}")
# shellcheck source=tests/cores/common.sh
source "$here/common.sh"

build=$1 ecotlb=$1/ecotlb cases=$1/tests/cores/cores-cases
enter_scratch
exec </dev/null
ulimit -c 0

# ends STATUS COMMAND...
ends() {
	local status=0
	"${@:2}" || status=$?
	((status == $1)) || { echo "status $status, not $1: ${*:2}" && false; }
}

# With no options, on Linux itself, which shows that the cases expect the right thing.
case_cases() {
	local name
	[[ $* != *uffd* ]] || need_uffd
	for name in $("$cases"); do
		echo "$name"
		if (($#)); then
			emulate "$@" -- "$cases" "$name"
		else
			"$cases" "$name"
		fi
	done
}

case_command() {
	echo input >file
	[[ $(emulate --policy ipi,latr -- cat <file) == $'input\ninput' && $(field policy | xargs) == 'ipi latr' ]]
	[[ $(env -u _ "$ecotlb" emulate --output results -- env) == "$(env -u _ env)" ]]
	[[ $(LD_PRELOAD=libm.so.6 emulate -- env sh -c 'exec printenv LD_PRELOAD') == libm.so.6 ]]
	"$ecotlb" emulate -- sh -c 'echo out; /bin/true; :' 2>table | cmp - <(echo out)
	grep -F 'Basis: emulated' table
	grep -F 'Not counted: 1 child process' table
	taskset -c "$(awk '/Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)" "$ecotlb" emulate -- "$cases" frees blocked 2>table
	grep -F 'Oversubscribed: with 2 threads on 1 CPU' table
	emulate --policy ipi --machine "$here/../data/machine-1.json" -- "$cases" frees running
	[[ $(field simulated_shootdown_ns_per_op) == [1-9]* && $(field duration_ns) == null ]]
	echo input | expect 0 'standard input is a pipe' emulate --policy ipi,latr -- cat
	ends 7 emulate -- "$cases" ends_by exit
	ends 134 emulate -- "$cases" ends_by abort
	[[ $(field threads) == 2 ]]
	expect 127 "cannot run 'missing'" emulate -- missing
	expect 2 '--ops is for built-in workloads' emulate --ops 5 -- true
	expect 2 'mprotect or the uffd engine' emulate --engine sim -- true
	expect 2 'at least 16' emulate --tlb 8 -- true
	expect 2 "a command comes after '--'" emulate true
	expect 2 'no command follows' emulate --
	expect 1 'cannot write' "$ecotlb" emulate --output missing/results -- touch ran
	[[ ! -e ran ]]
}

case_example() {
	local example=$build/tests/cores/cores_threads
	"$example" | grep -E ': 40.. frees, [0-9]{1,2} interrupts, [1-9][0-9]* sweeps'
	ECOTLB_POLICY=ipi "$example" | grep -E ': 40.. frees, [0-9]{3,4} interrupts, 0 sweeps'
	expect 1 "cannot emulate under 'none'" env ECOTLB_POLICY=none "$example"
	emulate --policy pcid -- "$example" | grep ' 0 sweeps'
}

# Each munmap is inline. A blocked thread is an idle core, which Linux 4.10 interrupts only once.
case_counts() {
	local counts
	emulate --policy linux,ipi,abis,latr,ecotlb -- "$cases" frees running
	[[ $(tr -d ' \n' <results.json | grep -o '"munmap":{"calls":1000,"pages":3000,' | wc -l) == 5 ]]
	mapfile -t counts < <(field interrupts)
	echo "running: ${counts[*]}"
	((counts[0] >= 990 && counts[0] <= 1000 && counts[1] >= 990 && counts[2] >= 990 && !counts[3] && !counts[4]))
	emulate --policy linux,ipi -- "$cases" frees blocked
	[[ $(field interrupts | xargs) == '0 1' ]]
}

case_kernel() {
	need python3 rg pbzip2
	(($(nproc) > 1)) || skip 'two CPUs'
	"$ecotlb" record -o recording -- true &>/dev/null || skip 'the rights to record'
	seq 4000000 >numbers
	python3 "$here/agree.py" "$ecotlb" calls,pages,interrupts "$cases" frees running
	python3 "$here/agree.py" "$ecotlb" calls,pages rg --no-config -j2 --mmap -c define /usr/include
	python3 "$here/agree.py" "$ecotlb" calls pbzip2 -p1 -c numbers
}

case_stale() {
	local policy place
	for policy in latr ecotlb; do
		ends 139 emulate --policy $policy --tick 10s --slice 10s -- "$cases" use_after_free >output
		[[ $(<output) == 77 && $(field stale_hits) == 2 && $(field violations) == 0 ]]
		grep -F '"function": "read_freed"' results.json
	done
	ends 139 "$ecotlb" emulate --tick 10s --slice 10s -- "$cases" use_after_free 2>table
	for place in read_freed:line copy_freed:copy; do
		grep -E "1 after munmap, .*${place%:*} at .*scenes.c:$(awk "/the stale ${place#*:}/ { print NR }" "$here/scenes.c")\b" table
	done
	ends 139 emulate --policy ipi -- "$cases" use_after_free >output
	[[ ! -s output && $(field stale_hits) == 0 ]]
	emulate --tick 10s --slice 10s -- "$cases" beside_a_free
	[[ $(field stale_hits) == 0 ]]
	"$ecotlb" emulate -- "$cases" discarded_page_is_zero_and_keeps_new_writes 2>table
	grep -E '[0-9]+ after madvise, in expect_zero' table
}

case_violations() {
	local early=$build/tests/cores/libcores-early.so
	ends 1 "$ecotlb" emulate --policy "$early" -- "$cases" frees running 2>table
	grep -E '^  at [0-9.]+ ms, core 1, page 0x[0-9a-f]+000: a TLB entry outlived its frame$' table
	ends 1 emulate --policy "$early" --tick 1s --slice 1s -- "$cases" threads_free_what_others_have_written
	tr -d ' \n' <results.json | grep -oE '"first_violations":\[\{"kind":"(freed_frame|revoked_entry)","core":[1-3],"space":0,"page":[0-9]+,"address":"0x[0-9a-f]+","time_ns":[1-9]'
	ends 1 "$ecotlb" emulate --policy "$early" --cores 2 --ops 200 >table
	grep -E '^  at [0-9.]+ ms, core 1, page [0-9]+ of space 0: ' table
}

case_refusals() {
	local call
	for call in io_uring_setup shmat mmap execve sysfs clone; do
		expect 1 "cannot emulate $call" emulate -- "$cases" ends_by $call
	done
	expect 1 'syscall user dispatch' env ECOTLB_DISABLE=syscall_dispatch "$ecotlb" emulate -- touch ran
	expect 1 'needs userfaultfd' env ECOTLB_DISABLE=userfaultfd "$ecotlb" emulate --engine uffd -- touch ran
	(ulimit -f 1000000 && expect 1 'ulimit -f' emulate -- touch ran)
	printf '#!%s\n' "$build/tests/cores/cores-static" >script
	chmod +x script
	expect 1 'which is statically linked' emulate -- ./script
	expect 1 "cannot emulate execve of './script', which is statically linked" emulate -- env ./script
	[[ ! -e ran && ! -e results.json ]]
}

# Starts the scene, with the launcher's id in ids[3], and the threads' before it, the first first.
start_endless() {
	: >output
	"$ecotlb" emulate --json --output results.json "$@" -- "$cases" endless >output &
	until [[ $(wc -l <output) == 3 ]]; do
		kill -0 $!
		sleep 0.05
	done
	mapfile -t ids < <(sort -n output; echo $!)
}

state_of() {
	cut -d ' ' -f 3 "/proc/$1/stat" 2>/dev/null || echo Z
}

# await_state PATTERN ID...
await_state() {
	local id
	for id in "${@:2}"; do
		until [[ $(state_of "$id") =~ $1 ]]; do
			sleep 0.05
		done
	done
}

case_killed() {
	local victim ids id
	for victim in 0 1 2 3; do
		start_endless --policy ipi
		kill -KILL "${ids[victim]}"
		ends 137 wait "${ids[3]}"
		for id in "${ids[@]}"; do
			((victim == 3)) || [[ ! -e /proc/$id ]]
		done
		await_state Z "${ids[@]}"
	done
	start_endless --policy ipi,latr
	kill -TERM "${ids[3]}"
	ends 143 wait "${ids[3]}"
	[[ $(field policy) == '"ipi"' ]]
}

case_stopped() {
	local ids
	start_endless
	kill -TSTP "${ids[0]}"
	await_state T "${ids[@]:0:3}"
	kill -CONT "${ids[0]}"
	await_state '[RS]' "${ids[@]:0:3}"
	kill -HUP "${ids[0]}"
	ends 129 wait "${ids[3]}"
}

case_unprivileged() {
	need setpriv
	mkdir 'a b'
	cp -L "$build"/{ecotlb,libecotlb-cores.so.0} "$cases" 'a b'
	chmod -R a+rwX .
	((EUID)) || set -- setpriv --reuid 65534 --regid 65534 --clear-groups
	ulimit -n 256
	"$@" 'a b/ecotlb' emulate -- env 'a b/cores-cases' threads_free_what_others_have_written
}

# More pages than a process may have mappings.
case_large() {
	emulate --tlb 65536 -- "$cases" touch 512
	(($(field page_faults) >= 512 * 256 && $(field threads) == 65))
}

"case_$2" "${@:3}"
