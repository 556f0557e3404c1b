#!/usr/bin/env bash
# demo.sh DEMO CONFINE: runs the demo on real Apache as in a container, interrupts a second run that
# is not confined, and looks for leftovers.
set -euo pipefail
# shellcheck source=tests/common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"

need /usr/sbin/apache2 wrk
TMPDIR=$(mktemp -d)
export TMPDIR
chmod 755 "$TMPDIR"
trap 'rm -rf "$TMPDIR"' EXIT

server_runs() {
	# The brackets keep grep from finding itself.
	grep -qsa "$TMPDIR/[e]cotlb-" /proc/[0-9]*/cmdline
}

nothing_is_left() {
	! server_runs && [[ -z $(ls -A "$TMPDIR") ]]
}

table=$("$2" "$1")
echo "$table"
for line in 'requests a second, with ecotlb +[1-9][0-9]* +measured' 'violations under ecotlb +0 +emulated' \
	'all identical +[1-9][0-9]* +measured' '49\.6 % +ecoTLB, Figure 8'; do
	grep -qE "$line" <<<"$table"
done
nothing_is_left

"$1" &
until server_runs; do sleep 0.1; done
kill $!
wait $! && exit 1
nothing_is_left
