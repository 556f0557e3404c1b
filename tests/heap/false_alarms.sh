#!/usr/bin/env bash
# false_alarms.sh IMAGES: few of this machine's dynamic programs and libraries seem to make inline
# system calls. Those that really do are counted as well, so the true share is lower still.
set -euo pipefail
files=$(find /usr/bin /usr/sbin /usr/lib/"$(cc -print-multiarch)" -maxdepth 1 -type f -readable -print0 |
	xargs -0 file -NF'|' -e ascii -e compress | awk -F'|' '/ELF 64.*dynamically linked/ { print $1 }')
found=$("$1" survey <<<"$files")
echo "$found"
echo "$(wc -l <<<"$found") of $(wc -l <<<"$files") files"
[[ $found == */libc.so.6* ]]
! grep -E '/(node|libnode|libgomp|libcrypto|libstdc\+\+|python3)[^/]*$' <<<"$found" || exit 1
((50 * $(wc -l <<<"$found") <= $(wc -l <<<"$files")))
