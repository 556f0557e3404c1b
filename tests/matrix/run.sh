#!/usr/bin/env bash
# run.sh BUILD TESTS KERNEL...: boots each kernel image in QEMU, and runs there the tests whose
# names match TESTS, as root and as an ordinary user. It needs no privilege.
# With MATRIX_BENCH, it runs that benchmark instead, in a guest that has swap.
set -euo pipefail

source_folder=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=$1 tests=$2
shift 2
PATH=$PATH:/usr/sbin:/sbin
minutes=${MATRIX_MINUTES-20} cpus=${MATRIX_CPUS-4}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root

programs=(
	addr2line awk bash cat chmod chown cksum cmp cp ctest cut dmesg env find findmnt grep head id ip ldconfig ln ls
	mkdir mkswap mktemp mount mv nbdkit nice nproc objcopy readlink realpath rm rmdir script sed seq setarch setpriv sh sleep
	sort stat stty swapon sync tail taskset tee test timeout touch tr true false umount uname unshare wc xargs
)
[[ ${MATRIX_BENCH-} != replay-cores ]] || programs+=(apache2 rg wrk xz)
[[ ${MATRIX_BENCH-} != memcached-swap ]] || programs+=(memcached)

# The guest has each file where the host has it.
add() {
	cp -L --parents -t "$root" "$@"
}

make_root() {
	local name files=()

	mkdir -p "$root"/{dev,etc,proc,sys,tmp,var/tmp,usr/{bin,sbin,lib,lib64}}
	for name in bin sbin lib lib64; do
		ln -s "usr/$name" "$root/$name"
	done
	for name in "${programs[@]}"; do
		name=$(PATH=/usr/bin:/usr/sbin:/bin:/sbin:$PATH type -P "$name") && files+=("$name")
	done
	shopt -s nullglob
	files+=(/usr/lib/*/{libnbd.so.0,libjemalloc.so.2,libmimalloc.so.?,libgcc_s.so.1} /usr/lib/*/nbdkit/*/*{memory,file,delay,error,policy}*.so)
	if [[ ${MATRIX_BENCH-} == replay-cores ]]; then
		cp -r --parents -t "$root" /usr/include "$source_folder/bench/scripts"
		files+=(/usr/lib/apache2/modules/mod_{mpm_event,authz_core}.so)
	fi
	add "${files[@]}" /etc/ld.so.cache /lib/terminfo/x/xterm* /usr/share/terminfo/x/xter[m] /usr/share/cmake*/Modules/CMake.cmake
	tar -cP --exclude={CMakeFiles,Testing,'*.[ao]',"$build/sanitize","$build/downloads"} \
		"$source_folder"/{tests,machines,lib/compare} "$build" | tar -xC "$root" 2>/dev/null
	# Text files have no libraries, and ldd says so.
	{ find "$root" -type f \( -perm -u+x -o -name '*.so*' \) -exec ldd {} + 2>/dev/null || true; } |
		awk '$2 == "=>" && $3 ~ /^\// { print $3 } $1 ~ /^\// && $2 ~ /^\(/ { print $1 }' | sort -u |
		while read -r name; do [[ -e $root$name ]] || add "$name"; done
	printf 'root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n' >"$root/etc/passwd"
	printf 'build=%q tests=%q benchmarks=%q\n' "$build" "$tests" "${MATRIX_BENCH-}" >"$root/settings"
	cp "$source_folder/tests/matrix/init.sh" "$root/init"
	chmod -R a+rX "$root"
	mke2fs -q -t ext4 -O ^has_journal -d "$root" "$work/disk" 2G >/dev/null
}

# To switch a tracepoint, the kernel puts an int3 in its code for a moment. QEMU 7.2 can go on
# running a translation of that int3 on another CPU, most often in the handler of the interrupt that
# the switch itself sends. A tracepoint that has had two probes since boot is never patched.
events='csd:*,irq_vectors:*,tlb:*'

# Copies the console. A guest that is stuck with interrupts off cannot report it, so one that is silent
# for longer than any test may take gets an NMI, and panics with a backtrace of each CPU.
watch_console() {
	local line patience=200

	[[ ! ${MATRIX_BENCH-} ]] || patience=$((minutes * 60))
	while :; do
		if IFS= read -r -t "$patience" line; then
			printf '%s\n' "${line%$'\r'}"
		elif (($? > 128)); then
			echo nmi 1<>"$work/monitor.in"
		else
			return 0
		fi
	done
}

boot() {
	local node nodes=()

	for node in 0 1; do
		nodes+=(-object "memory-backend-ram,id=ram$node,size=1G"
			-numa "node,memdev=ram$node,cpus=$((node * cpus / 2))-$(((node + 1) * cpus / 2 - 1))")
	done
	# Emulated even where there is KVM, which flushes a descheduled CPU with no interrupt. An old
	# CPU, and no mitigations or page clearing, make the emulation several times faster.
	timeout --foreground "${minutes}m" qemu-system-x86_64 -accel tcg,thread=multi -cpu Nehalem -smp "$cpus,sockets=2" -m 2G \
		"${nodes[@]}" -nodefaults -display none -serial stdio -monitor "pipe:$work/monitor" -no-reboot -kernel "$1" \
		-drive "file=$work/disk,format=raw,if=none,id=disk,snapshot=on" -device nvme,drive=disk,serial=1 \
		-append "root=/dev/nvme0n1 rootwait rw init=/init console=ttyS0 quiet panic=-1 panic_on_warn=1 oops=panic softlockup_panic=1 unknown_nmi_panic=1 panic_print=0x60 mitigations=off init_on_alloc=0 trace_event=$events trace_instance=second,$events" \
		</dev/null | watch_console
}

make_root
mkfifo "$work"/monitor.{in,out}
failed=()
for kernel; do
	echo "== ${kernel##*/}"
	for _ in 1 2 3 4 5 6; do
		boot "$kernel" | tee "$work/log" || echo "QEMU failed, or ran for over $minutes minutes"
		# The other tracepoints are still patched. The stale int3 ends in an oops, or loops for ever.
		grep -qF 'int3: 0000 [#1]' "$work/log" ||
			{ grep -qE 'soft lockup|NMI: Not continuing' "$work/log" && grep -qE 'text_poke|exc_int3' "$work/log"; } || break
		! grep -qE '\*\*\*(Failed|Exception|Timeout)' "$work/log" || break
		echo "QEMU ran code that the kernel had replaced, so this boot says nothing"
	done
	grep -qx 'guest: passed' "$work/log" || failed+=("${kernel##*/}")
done
((${#failed[@]} == 0)) || { echo "failed on: ${failed[*]}" && exit 1; }
