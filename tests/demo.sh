#!/usr/bin/env bash
# demo.sh DEMO CONFINE: runs the demo on real Apache as in a container, interrupts a second run that
# is not confined, and looks for leftovers. The interrupts are checked last, since that may skip.
set -euo pipefail
# shellcheck source=tests/common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"

need /usr/sbin/apache2 wrk rg /usr/bin/python3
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
	'emulate -- rg .* [1-9][0-9]{2,} frees' 'all identical +[1-9][0-9]* +measured' '49\.6 % +ecoTLB, Figure 8'; do
	grep -qE "$line" <<<"$table"
done
# Each row has a name, one figure that ends under "this machine", and at most one under "published".
figure='([0-9.]+( us| ms| %| x)?|unavailable)'
grep -qE '^ {37}this machine  basis +published  source$' <<<"$table"
while IFS= read -r row; do
	[[ ${row:0:36} =~ ^\ \ [a-z] && ${row:36:13} =~ ^\ +-?$figure$ && ${row:49:10} =~ ^\ \ (measured|emulated)$ ]]
	[[ ${#row} == 59 || (${row:59:12} =~ ^\ +$figure$ && ${row:71} =~ ^\ \ (ecoTLB|LATR),) ]]
done < <(grep -E '^  ' <<<"$table" | grep -vE '^  \(|this machine')
awk '/page faults, stock/ { stock = $(NF - 1) } /page faults, with/ { ours = $(NF - 1) }
	END { exit !(ours > 0 && ours < stock) }' <<<"$table"
nothing_is_left

"$1" &
until server_runs; do sleep 0.1; done
kill $!
wait $! && exit 1
nothing_is_left

# In a thousand requests.
interrupts() {
	awk -v side="$1" '$0 ~ "interrupts a request, " side { printf "%d", 1000 * $(NF - 1) }' <<<"$table"
}

(($(nproc) > 1)) || skip 'two CPUs, to see the interrupts fall'
grep -q TLB: /proc/interrupts || skip 'a TLB row in /proc/interrupts, to see the interrupts fall'
grep -qE 'interrupts a request, stock +[0-9]' <<<"$table"
grep -qE 'interrupts a request, with ecotlb +[0-9]' <<<"$table"
(($(interrupts stock) >= 50)) || skip 'a kernel that flushes by interrupts, to see them fall'
(($(interrupts 'with ecotlb') * 4 <= $(interrupts stock)))
