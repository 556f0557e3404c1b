# shellcheck shell=bash
# For the tests of `ecotlb emulate -- COMMAND`.
# shellcheck source=tests/common.sh
source "${BASH_SOURCE[0]%/*}/../common.sh"

# field NAME: its values in results.json, one for each scheme.
field() {
	sed -n "s/^      \"$1\": \([^,]*\),\?$/\1/p" results.json
}

# emulate OPTION... -- COMMAND...: with the results in results.json.
emulate() {
	"${ecotlb:?}" emulate --json --output results.json "$@"
}

need_uffd() {
	"$ecotlb" emulate --engine uffd --policy pcid --ops 1 &>/dev/null || skip 'userfaultfd with minor faults'
}
