#!/usr/bin/env bash
# replicas.sh BUILD CASE: `ecotlb run` with --far given twice, while something fails under load.
set -euo pipefail
# shellcheck source=tests/common.sh
source "${BASH_SOURCE[0]%/*}/../common.sh"

ecotlb=$1/ecotlb program=$1/tests/far/far-program
need nbdkit qemu-storage-daemon pgrep
enter_scratch
export TMPDIR=$scratch
a="nbd+unix:///?socket=$scratch/a" b="nbd+unix:///one,two?socket=$scratch/%62" c=

# serve NAME [PLUGIN...]: its writes fail while there is a file NAME.fail.
serve() {
	local name=$1
	shift
	(($#)) || set -- memory 128M
	rm -f "$name" "$name.pid"
	nbdkit --threads=1 --log=null --exit-with-parent -U "$name" -P "$name.pid" --filter=error "$@" \
		error-pwrite-rate=100% "error-pwrite-file=$name.fail" &
	disown
	until [[ -s $name.pid ]]; do sleep 0.01; done
}

far() {
	"$ecotlb" run --far "$a" --far "$b" --local 4M "$@"
}

await() {
	for _ in {1..3000}; do
		! "$@" || return 0
		sleep 0.01
	done
	cat err && false
}

# start [COMMAND...]
start() {
	(($#)) || set -- "$program" works
	"$ecotlb" run --far "$a" --far "$b" ${c:+--far "$c"} --local 4M --json counts -- "$@" 2>err &
	run=$!
	await test -e started
	keeper=$(pgrep -P "$run" -x ecotlb)
	supervisor=$(pgrep -P "$keeper")
}

kill_daemon() {
	kill -KILL "$(pgrep -P "$supervisor")"
}

# finish TEXT...: the program has lost nothing, and these are all the warnings.
finish() {
	local text
	for text; do
		await grep -qF "$text" err
	done
	touch stop
	wait "$run" || { cat err && false; }
	cat err
	grep -q '"fetched": [1-9].*"lost": 0' counts
	[[ $(wc -l <err) == "$#" ]]
}

serve a
serve b
trap 'touch stop; kill -CONT "$(<a.pid)" "$(<b.pid)" 2>/dev/null || true; rm -rf "$scratch"' EXIT
if ! why=$(far -- true 2>&1); then
	[[ $why != *userfaultfd* ]] || skip "userfaultfd within system calls"
fi

# Reads go to the first server, so that is the one that fails.
case $2 in
killed)
	start
	kill -KILL "$(<a.pid)"
	finish "'$a': the connection was closed; it is not used again, and 1 copy is left"
	;;
hung)
	start
	kill -STOP "$(<a.pid)"
	await grep -q 'does not answer' err
	kill -CONT "$(<a.pid)" # with stale pages
	finish "'$a': it does not answer; it is not used again"
	;;
second-hung)
	# Reads go on, so writes fill its socket. It stays hung to the end.
	start
	kill -STOP "$(<b.pid)"
	finish "'$b': it does not answer; it is not used again"
	;;
emptied)
	start
	kill -KILL "$(<a.pid)"
	serve a
	finish "'$a': the connection was closed; it is not used again"
	;;
failing)
	start
	touch a.fail
	await grep -q 'failed a request' err
	rm a.fail
	finish "'$a': it failed a request; it is not used again"
	;;
writes-hung)
	# The server has threads to spare for reads.
	nbdkit --exit-with-parent --log=null -U slow -P slow.pid --filter=delay memory 128M wdelay=3600 &
	await test -s slow.pid
	a="nbd+unix:///?socket=$scratch/slow"
	start
	finish "'$a': it does not answer; it is not used again"
	kill -KILL "$(<slow.pid)" || true
	;;
daemon-killed)
	start
	kill_daemon
	finish 'qemu-storage-daemon has ended; starting it again'
	;;
daemon-hung)
	start
	kill -STOP "$(pgrep -P "$supervisor")"
	finish 'qemu-storage-daemon does not answer; starting it again'
	;;
two-hung)
	serve c
	c="nbd+unix:///?socket=$scratch/c"
	start
	kill -STOP "$(<a.pid)"
	sleep 0.5
	kill -STOP "$(<b.pid)"
	finish "'$a': it " "'$b': it "
	;;
killed-and-hung)
	# The hung server has the pager's writes in flight when the other is lost.
	serve c
	c="nbd+unix:///?socket=$scratch/c"
	start
	kill -STOP "$(<b.pid)"
	kill -KILL "$(<a.pid)"
	finish "'$a': the connection was closed" "'$b': it does not answer"
	;;
other-user)
	# The program can no longer enter the folder of the daemon's socket.
	((EUID == 0)) || skip root
	start "$program" works-as-nobody
	kill_daemon
	finish 'qemu-storage-daemon has ended; starting it again'
	;;
daemonized)
	start sh -c "('$program' works && touch passed) & until [ -e leave ]; do sleep 0.1; done"
	touch leave
	wait "$run"
	kill_daemon
	await grep -q 'starting it again' err
	touch stop
	await test -e passed
	await far -- true
	;;
emptied-unseen)
	# The server restarts while there is no daemon to notice.
	start
	sleep 0.5
	kill -STOP "$supervisor"
	kill_daemon
	kill -KILL "$(<a.pid)"
	serve a
	kill -CONT "$supervisor"
	finish 'starting it again' 'a replica has damaged or lost pages'
	;;
damaged)
	truncate -s 128M disk
	kill "$(<a.pid)"
	await test ! -d "/proc/$(<a.pid)"
	serve a file disk
	start
	dd if=/dev/zero of=disk bs=1M count=40 conv=notrunc status=none
	finish 'a replica has damaged or lost pages'
	;;
supervisor-killed | keeper-killed)
	start
	folder=$(readlink "/proc/$keeper"/fd/* | grep ecotlb-replicas-)
	said=()
	if [[ $2 == keeper-killed ]]; then
		kill -KILL "$keeper"
	else
		daemon=$(pgrep -P "$supervisor")
		kill -KILL "$supervisor"
		await test ! -d "/proc/$daemon"
		sleep 0.5
		said=('supervisor was killed; starting it again')
	fi
	kill -STOP "$(<a.pid)"
	finish "${said[@]}" "'$a': it "
	await test ! -e "$folder"
	;;
second-user)
	# Another command's supervisor probes the same servers, and its serial number is the last.
	start
	"$ecotlb" run --far "$b" --far "$a" --local 4M -- \
		sh -c 'touch second; until [ -e stop ]; do sleep 0.1; done' &
	second=$!
	await test -e second
	other=$(pgrep -P "$(pgrep -P "$second" -x ecotlb)")
	kill -STOP "$other"
	sleep 0.1
	kill -STOP "$(<a.pid)"
	sleep 0.3
	kill -CONT "$other"
	finish "'$a': it does not answer; it is not used again"
	wait "$second"
	;;
both)
	# The second comes back with its data.
	truncate -s 128M disk
	kill "$(<b.pid)"
	await test ! -d "/proc/$(<b.pid)"
	serve b file disk
	start
	kill -KILL "$(<a.pid)"
	await grep -q 'not used again' err
	kill -KILL "$(<b.pid)"
	serve b file disk
	finish "'$a': the connection was closed" "'$b': the connection was closed, and it has the last copy"
	;;
outlived)
	far -- sh -c "('$program' works && touch passed) & until [ -e started ]; do sleep 0.1; done"
	expect 1 'the replicas are in use' far -- true
	touch stop
	await test -e passed
	await far -- true
	;;
refusals)
	ECOTLB_FAR="$a $b" "$ecotlb" run --local 4M -- "$program" remaps
	expect 1 "need 'ecotlb run'" env LD_PRELOAD="$1/libecotlb-preload-far.so" ECOTLB_FAR="$a $b" \
		ECOTLB_LOCAL=4M true
	expect 2 'is given twice' far --far "$a" -- true
	for uri in file:. nbds://localhost nbd:// 'nbd://[::1' nbd+unix:/// 'nbd+unix:///?socket=%6'; do
		expect 2 "the replica '$uri' is neither" far --far "$uri" -- true
	done
	b=${a}bsent expect 1 "absent': No such file" far -- true
	expect 1 'room for 128 MiB, and need more than 128 MiB' far --local 128M -- true
	expect 1 'sudo apt install qemu-system-common' \
		env PATH=/nowhere "$ecotlb" run --far "$a" --far "$b" --local 4M -- true
	serve small memory 64M
	b="nbd+unix:///?socket=small" expect 1 'of one size' far -- true
	;;
esac
