#!/usr/bin/env bash
# run.sh BUILD STORE CASE: `ecotlb run --far` on a case of program.c, or on one of those below.
# STORE is `file`, `folder`, or the size of an nbdkit.
set -euo pipefail
# shellcheck source=tests/common.sh
source "${BASH_SOURCE[0]%/*}/../common.sh"

ecotlb=$1/ecotlb program=$1/tests/far/far-program
enter_scratch
export TMPDIR=$scratch

far() {
	"$ecotlb" run --far "$store" --local 4M "$@"
}

store=file:store
if [[ $2 == folder ]]; then
	store=file:.
elif [[ $2 != file ]]; then
	need nbdkit
	nbdkit --threads=1 --exit-with-parent -U socket -P pid memory "$2" &
	until [[ -s pid ]]; do sleep 0.01; done
	store="nbd+unix:///?socket=$scratch/socket"
fi
if ! why=$(far -- true 2>&1); then
	[[ $why != *userfaultfd* ]] || skip "userfaultfd within system calls"
fi

case $3 in
refusals)
	expect 2 'needs a budget' "$ecotlb" run --far "$store" -- true
	expect 2 'needs a store' "$ecotlb" run --local 4M -- true
	expect 2 'neither file:PATH nor an NBD URI' "$ecotlb" run --far store --local 4M -- true
	expect 2 'is not from 1 MiB to 1 TiB' far --local 4k -- true
	expect 2 'lazy, sync, pipelined or batched' far --evict eager -- true
	expect 1 'room for 8 MiB, and 16 MiB is needed' far --local 16M -- true
	ECOTLB_DISABLE=userfaultfd expect 1 'is denied; run as root, or' far -- true
	ECOTLB_DISABLE=kernel_faults expect 1 'limited to user mode' far -- true
	ECOTLB_DISABLE=uffd_move,migration expect 1 'cannot find pinned pages' far -- true
	expect 1 'has a malloc of its own' far -- "$program-own-malloc" remaps
	echo precious >data
	store=nbd+ssh://localhost/socket expect 2 'needs ssh' far -- true
	store=file:data expect 1 'already holds' far -- true
	[[ $(<data) == precious ]]
	store=file:. far -- "$program-own-malloc" remaps
	;;
variables)
	set -- env LD_PRELOAD="$1/libecotlb-preload.so" ECOTLB_FAR="$store"
	expect 1 "ECOTLB_LOCAL: 'half' is not a size" "$@" ECOTLB_LOCAL=half true
	"$@" ECOTLB_LOCAL=4M ECOTLB_JSON=counts sh -c "'$program' blocks && '$program' remaps"
	grep '"far": {"evicted": [1-9]' counts
	;;
jemalloc)
	[[ $(PATH=$PATH:/sbin ldconfig -p) == *libjemalloc.so.2* ]] || skip jemalloc
	LD_PRELOAD=libjemalloc.so.2 far -- "$program" blocks
	LD_PRELOAD=libjemalloc.so.2 far -- "$program" forks
	;;
python)
	need python3
	far --stats -- python3 -c '
import os, subprocess
rows = [str(i) * 9 for i in range(200000)]
if not os.fork():
    os.execvp("test", ["test", rows[5], "=", "5" * 9])
assert os.wait()[1] == 0 and not subprocess.call("true")
assert all(row == str(i) * 9 for i, row in enumerate(rows))' 2>&1 | tee counts
	grep -E ' [0-9]{4,} pages fetched, 0 lost' counts
	;;
replaced)
	# The command puts a file of the user's where the store was.
	echo precious >data
	far -- sh -c "mv data store; exec '$program' outgrows" 2>err || true
	grep 'already holds' err
	[[ $(<store) == precious ]]
	;;
auto)
	group=/sys/fs/cgroup/memory$(sed -n 's/^[0-9]*:memory://p' /proc/self/cgroup)/ecotlb-test-$$
	limit=memory.limit_in_bytes
	[[ -d /sys/fs/cgroup/memory ]] || group=/sys/fs/cgroup/ecotlb-test-$$ limit=memory.max
	[[ $(stat -fc %T .) != tmpfs ]] || skip "a disk for the store"
	mkdir "$group" 2>/dev/null || skip "the right to make a cgroup"
	trap 'rmdir "$group"; rm -rf "$scratch"' EXIT
	[[ -e $group/$limit ]] || skip "the memory controller"
	echo $((48 << 20)) >"$group/$limit"
	(
		echo "$BASHPID" >"$group/cgroup.procs"
		exec "$ecotlb" run --far "$store" --local auto --json counts -- "$program" large
	)
	peak=$(grep -oP '"peak_local_bytes": \K[0-9]+' counts)
	((peak >= 16 << 20 && peak <= 20 << 20))
	;;
auto-high)
	grep -q '^0::' /proc/self/cgroup || skip "the unified cgroup hierarchy"
	unshare -m true 2>/dev/null || skip "the right to make a mount namespace"
	# shellcheck disable=SC2016 # for the inner shell
	unshare -m sh -c 'mount -t tmpfs none /sys/fs/cgroup && echo max >/sys/fs/cgroup/memory.max &&
		echo 50331648 >/sys/fs/cgroup/memory.high && exec "$@"' sh \
		"$ecotlb" run --far "$store" --local auto --json counts -- "$program" large
	peak=$(grep -oP '"peak_local_bytes": \K[0-9]+' counts)
	((peak >= 16 << 20 && peak <= 20 << 20))
	;;
inline)
	text='libfar-inline.so can make madvise, mremap, vmsplice or fork calls inline'
	expect 0 "$text" far -- "$program" loads-inline
	LD_PRELOAD=$1/tests/far/libfar-inline.so expect 0 "$text" far -- "$program" stays-local
	;;
over-budget)
	far --deadline 1h -- "$program" over-budget 2>err || { status=$? && cat err && exit $status; }
	grep 'has pinned over half of the budget' err
	[[ $(wc -l <err) == 1 ]]
	;;
qemu-nbd)
	# By default it serves one client, and ends when that leaves.
	need qemu-nbd
	truncate -s 256M disk
	qemu-nbd -f raw -k "$scratch/socket" --pid-file "$scratch/pid" --fork disk
	trap '[[ ! -s pid ]] || kill "$(<pid)" || true; rm -rf "$scratch"' EXIT
	store="nbd+unix:///?socket=$scratch/socket" far -- "$program" remaps
	;;
containers)
	unshare -n true 2>/dev/null || skip "the right to make a network namespace"
	far -- "$program" works &
	until [[ -e started ]]; do kill -0 $! && sleep 0.01; done
	unshare -n "$ecotlb" run --far "$store" --local 4M -- "$program" remaps 2>err || true
	touch stop
	wait $!
	grep 'in use, from another container' err
	;;
outgrows)
	expect 0 'no room for a mapping of 32 MiB' far -- "$program" outgrows
	;;
*)
	far --json counts -- "$program" "$3"
	grep -E '"far": \{"evicted": [1-9].*"fetched": [1-9].*"rescued": [0-9]+, "lost": 0' counts
	[[ ! -s store ]]
	;;
esac
