#!/usr/bin/env bash
# programs.sh ECOTLB NAME: a real program must print the same with and without the library.
set -euo pipefail
# shellcheck source=tests/common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"

ecotlb=$1
name=$2
PATH=$PATH:/usr/sbin:/sbin
enter_scratch

# The output is sorted, for programs whose threads print in any order. At least $1 frees must
# have been deferred, so that the library was really at work.
same_output() {
	local least=$1 option deferred
	shift
	"$@" | LC_ALL=C sort >expected
	[[ -s expected ]]
	for option in --epoch=30ms --epoch=1ms --no-reuse --madvise --minimal-syscalls; do
		"$ecotlb" run "$option" --json counts.json -- "$@" | LC_ALL=C sort | cmp - expected
		deferred=$(sed -E 's/.*"deferred": ([0-9]+).*/\1/' counts.json)
		echo "$option: $deferred deferred"
		[[ $option == --minimal-syscalls ]] || ((deferred >= least))
	done
}

with_allocator() {
	local library
	need xz
	library=$(ldconfig -p | awk -v name="lib$name.so" 'index($1, name) == 1 { path = $NF } END { print path }')
	[[ $library ]] || skip "$name"
	seq 1500000 >numbers
	export LD_PRELOAD=$library MIMALLOC_PURGE_DELAY=0
	export MALLOC_CONF=retain:false,dirty_decay_ms:0,muzzy_decay_ms:0
	same_output "$1" sh -c 'xz -1 -T2 --block-size=200k <numbers | xz -d -T2 | sort --parallel=2 -r | cksum'
}

case $name in
rg)
	need rg
	same_output 100 rg --no-config -j2 --mmap -n define /usr/include/linux
	;;
git)
	need git
	export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
	git init -q .
	cp -r /usr/include/linux .
	git add linux
	same_output 100 git grep --threads 2 --cached -n define
	;;
xz)
	need xz
	seq 1500000 >numbers
	same_output 0 sh -c 'xz -1 -T2 --block-size=200k <numbers | tee packed | xz -d -T2 | cksum; cksum packed'
	;;
jemalloc)
	with_allocator 1
	# By default it keeps its addresses, and frees with madvise.
	export MALLOC_CONF=dirty_decay_ms:0,muzzy_decay_ms:0
	xz -1 -T2 --block-size=200k <numbers >packed
	"$ecotlb" run --madvise --json counts.json -- xz -d -T2 <packed | cmp - numbers
	grep -E '"madvise_in_place": [1-9]' counts.json
	;;
mimalloc)
	with_allocator 0
	# It keeps its addresses and frees with madvise, so nothing need be deferred.
	"$ecotlb" run --madvise --json counts.json -- sort --parallel=2 -n numbers | cmp - numbers
	grep -E '"mmap_calls": [1-9]' counts.json
	;;
node)
	need node
	same_output 10 node -e '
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
	same_output 1 java -Xmx64m -XX:-UsePerfData Churn
	;;
esac
