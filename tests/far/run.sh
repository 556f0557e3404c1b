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
	expect 2 'neither file:PATH nor an NBD URI' far --far store -- true
	expect 2 'is not from 1 MiB to 1 TiB' far --local 4k -- true
	expect 2 'lazy, sync or pipelined' far --evict eager -- true
	expect 1 'room for 8 MiB, and 16 MiB is needed' far --local 16M -- true
	ECOTLB_DISABLE=userfaultfd expect 1 'is denied; run as root, or' far -- true
	ECOTLB_DISABLE=kernel_faults expect 1 'limited to user mode' far -- true
	expect 1 'has a malloc of its own' far -- "$program-own-malloc" remaps
	echo precious >data
	expect 1 'already holds' far --far file:data -- true
	[[ $(<data) == precious ]]
	far --far file:. -- "$program-own-malloc" remaps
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
outgrows)
	expect 0 'no room for a mapping of 32 MiB' far -- "$program" outgrows
	;;
*)
	far --json counts -- "$program" "$3"
	grep -E '"far": \{"evicted": [1-9].*"fetched": [1-9].*"rescued": [0-9]+, "lost": 0' counts
	[[ ! -s store ]]
	;;
esac
