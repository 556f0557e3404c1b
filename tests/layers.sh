#!/usr/bin/env bash
# layers.sh ROOT: the includes of lib/ and tools/ point one way. A module is x.c together with x.h.
set -euo pipefail
cd "$1"

# What each folder may include, besides itself.
declare -A uses=(
	[util]=''
	[sys]='util'
	[advice]=''
	[ring]='util'
	[vm]='sys util'
	[heap]='sys util'
	[lazy]='heap vm sys util'
	[far]='sys util'
	[intercept]='advice vm heap lazy far sys util'
	[emu]='ring sys util'
	[cores]='emu sys util'
	[render]='sys util'
	[compare]='emu profile render vm sys util'
	[profile]='advice bpf render vm sys util'
	[tools]='advice bpf compare cores emu far intercept lazy profile render vm sys util'
)
status=0 edges=''

fail() {
	echo "$*"
	status=1
}

while IFS=: read -r file name; do
	from=${file#lib/} && from=${from%%/*}
	header=''
	for folder in "${file%/*}" lib . tools bench tests; do
		[[ -f $folder/$name ]] && header=$(realpath --relative-to=. "$folder/$name") && break
	done
	if [[ $header ]]; then
		to=${header#lib/} && to=${to%%/*}
		# A folder's state.h is the private half of its modules.
		[[ $header == lib/heap/state.h ]] || edges+="${file%.*} ${header%.*}"$'\n'
	elif [[ $name =~ ^ecotlb/(.*)\.h$ && -d lib/${BASH_REMATCH[1]} ]]; then
		to=${BASH_REMATCH[1]} # the folder's public header
	else
		continue # the system's, or generated
	fi
	if [[ ! -v uses[$from] ]]; then
		fail "$file: give the folder $from a row in tests/layers.sh"
	elif [[ " $from ${uses[$from]} " != *" $to "* ]]; then
		fail "$file includes $name, but $from may not use $to"
	fi
done < <(grep -rE --include='*.[ch]' '^\s*#\s*include\s*["<]' lib tools | sed -E 's/:[^"<]*["<]([^">]*).*/:\1/')

[[ $edges ]] || fail "no includes were found under $1"
# tsort lists the modules of each circle.
tsort <<<"$edges" >/dev/null || fail "modules include each other in a circle"
exit $status
