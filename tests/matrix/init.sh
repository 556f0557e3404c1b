#!/bin/bash
# The first process of a guest. Its last line is the verdict.
export PATH=/usr/bin:/usr/sbin:/usr/local/bin HOME=/tmp
export TEST_GUEST=1 TEST_STORM=3000 FAR_PAGES=2000 # shorter runs, for an emulated CPU
build='' tests='' benchmarks='' verdict=passed
# shellcheck disable=SC1091 # run.sh writes it
source /settings

mount -t proc none /proc
mount -t sysfs none /sys
mount -t devtmpfs none /dev
mount -t cgroup2 none /sys/fs/cgroup
# The events that run.sh enables need not be recorded.
mount -t tracefs none /sys/kernel/tracing
for switch in /sys/kernel/tracing/{,instances/*/}tracing_on; do
	[[ ! -e $switch ]] || echo 0 >"$switch"
done
umount /sys/kernel/tracing
mkdir /dev/pts /dev/shm
mount -t devpts none /dev/pts
ln -s /proc/self/fd /dev/fd
chmod 1777 /tmp /var/tmp /dev/shm
ip link set lo up
cd "$build" || exit

# as NAME NEEDED COMMAND...: what the kernel offers that user, and then the tests, of which those
# that match NEEDED have all that they need here, and must not skip.
as() {
	echo "-- Linux $(uname -r), as $1"
	local needed=$2
	shift 2
	"$@" ./ecotlb doctor | grep -E '^  (missing|untried)'
	"$@" ctest -R "$tests" --no-tests=error --output-on-failure </dev/null 2>&1 |
		grep --line-buffered -vE '^ *Start +[0-9]+:|^$|^Test project'
	((PIPESTATUS[0] == 0)) || verdict=failed
	# Each skip's reason, and each count of interrupts.
	awk '$2 == "Test:" { name = $3 } /^skipped: |interrupts (a|an) / { print "   " name ": " $0 }' \
		Testing/Temporary/LastTest.log | tee /tmp/notes$$
	! grep -qE "^   ($needed).*: skipped: " /tmp/notes$$ || verdict=failed
	rm -r Testing
}

if [[ $benchmarks ]]; then
	echo +memory >/sys/fs/cgroup/cgroup.subtree_control
	head -c 512M /dev/zero >/swap && chmod 600 /swap && mkswap -q /swap && swapon /swap &&
		bench/ecotlb-bench --rounds 5 "$benchmarks" && echo "guest: passed"
	echo o >/proc/sysrq-trigger
	sleep 60
fi

anyone='interrupts/|far/|far-pins/interrupts|emu/|confined/'
as root "$anyone|far-run/(remaps|thread-ends)|profile/(causes|replay)|calibrate" env
chown -R 65534 .
as 'an ordinary user' "$anyone" setpriv --reuid 65534 --regid 65534 --clear-groups

# A warning has already made the kernel panic. These are the lesser complaints.
if dmesg | grep -E 'BUG|WARNING|Call Trace' || (($(</proc/sys/kernel/tainted))); then
	verdict=failed
fi
echo "guest: $verdict"
sleep 1 # or the kernel's message may land inside that line
echo o >/proc/sysrq-trigger
sleep 60
