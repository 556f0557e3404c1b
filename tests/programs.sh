#!/usr/bin/env bash
# programs.sh ECOTLB NAME: a real program must print the same with and without the library.
set -euo pipefail
# shellcheck source=tests/common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"

ecotlb=$1
name=$2
PATH=$PATH:/usr/sbin:/sbin
enter_scratch

# count FIELD: its value in the library's counts of the last run.
count() {
	grep -oE "\"$1\": [0-9]+" counts.json | cut -d ' ' -f 2
}

# same_output CONDITION COMMAND...: the command prints the same lines under each option. They are
# sorted, for programs whose threads print in any order. CONDITION is an arithmetic expression of
# the library's counts, which shows that the library was really at work.
same_output() {
	local condition=$1 option field deferred passed_through
	shift
	"$@" | LC_ALL=C sort >expected
	[[ -s expected ]]
	for option in --stats --epoch=1ms --no-reuse --madvise --minimal-syscalls; do
		"$ecotlb" run "$option" ${files:+--files} --json counts.json -- "$@" | LC_ALL=C sort | cmp - expected
		echo "$option: $(<counts.json)"
		for field in processes deferred passed_through mmap_calls madvise_calls malloc_held inline; do
			local "$field=$(count "$field")"
			[[ ${!field} ]]
		done
		# These options may pass a free through, but the library must still have seen it.
		[[ $option != --minimal-syscalls || ! ${files-} ]] || ((deferred += passed_through, 1))
		[[ $option != --no-reuse ]] || ((++malloc_held))
		((condition)) || { echo "FAILED: $condition" && exit 1; }
	done
}

# with_allocator CONDITION: a pipeline of three threaded programs, under the allocator $name.
with_allocator() {
	local library
	need xz
	library=$(ldconfig -p | awk -v name="lib$name.so" 'index($1, name) == 1 { path = $NF } END { print path }')
	[[ $library ]] || skip "$name"
	seq 1500000 >numbers
	# Each allocator returns freed memory at once. mimalloc 2.1 renamed its variable.
	export LD_PRELOAD=$library MIMALLOC_PURGE_DELAY=0 MIMALLOC_DECOMMIT_DELAY=0
	export MALLOC_CONF=retain:false,dirty_decay_ms:0,muzzy_decay_ms:0
	same_output "$1" sh -c 'xz -1 -T2 --block-size=200k <numbers | xz -d -T2 | sort --parallel=2 -r | cksum'
}

make_repository() {
	need git
	export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
	git init -q .
	cp -r /usr/include/linux .
	git add linux
}

case $name in
rg)
	need rg
	same_output 'deferred == 0 && passed_through >= 100' rg --no-config -j2 --mmap -n define /usr/include/linux
	files=1 same_output 'deferred >= 100' rg --no-config -j2 --mmap -n define /usr/include/linux
	;;
git)
	make_repository
	files=1 same_output 'deferred >= 100' git grep --threads 2 --cached -n define
	;;
xz)
	need xz
	seq 1500000 >numbers
	# xz allocates only with glibc's malloc, whose own mapping calls the library does not see. It
	# counts the shell, its five programs, and the forks for the four in the pipeline.
	same_output 'processes >= 10 && mmap_calls == 0 && deferred == 0' \
		sh -c 'xz -1 -T2 --block-size=200k <numbers | tee packed | xz -d -T2 | cksum; cksum packed'
	"$ecotlb" run --json counts.json -- xz -d -T2 <packed | cmp - numbers
	(($(count malloc_held) > 0))
	;;
jemalloc)
	with_allocator 'deferred + passed_through >= 1 && mmap_calls >= 100'
	# By default it keeps its addresses, and frees with madvise.
	export MALLOC_CONF=dirty_decay_ms:0,muzzy_decay_ms:0
	xz -1 -T2 --block-size=200k <numbers >packed
	"$ecotlb" run --madvise --json counts.json -- xz -d -T2 <packed | cmp - numbers
	grep -E '"madvise_in_place": [1-9]' counts.json
	;;
mimalloc)
	# It keeps its addresses and frees with madvise. Under glibc's malloc, both counts would be 0.
	with_allocator 'mmap_calls >= 3 && madvise_calls >= 1'
	"$ecotlb" run --madvise --json counts.json -- sort --parallel=2 -n numbers | cmp - numbers
	grep -E '"mmap_calls": [1-9]' counts.json
	# Here the program's own frees are deferred between the allocator's calls.
	make_repository
	files=1 same_output 'deferred >= 100 && madvise_calls >= 1' git grep --threads 2 --cached -n define
	;;
node)
	need node
	same_output 'malloc_held >= 1 && passed_through >= 10 && inline == 0' node -e '
		const hash = require("crypto").createHash("sha1");
		let kept = [];
		for (let i = 0; i < 2e6; i++) {
			kept.push({ i, text: "n" + i });
			if (kept.length > 1e5) { hash.update(kept.map(x => x.text).join()); kept = []; }
		}
		console.log(hash.digest("hex"));'
	;;
java)
	need javac
	cat >Churn.java <<-END
		public class Churn {
			public static void main(String[] arguments) {
				System.out.println(java.util.stream.IntStream.range(0, 300).parallel().mapToLong(i -> {
					int[] block = new int[200000 + i];
					java.util.Arrays.fill(block, i);
					if (i % 50 == 0) System.gc();
					return java.util.Arrays.hashCode(block);
				}).sum());
			}
		}
	END
	javac Churn.java
	same_output 'malloc_held >= 1 && mmap_calls >= 10 && inline == 0' java -Xmx64m -XX:-UsePerfData Churn
	;;
esac
