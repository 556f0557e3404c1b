#!/usr/bin/env bash
# files.sh ECOTLB: schemes and workloads from files, built against the public header alone.
set -euo pipefail
source_folder=$(cd "${BASH_SOURCE[0]%/*}/../.." && pwd)
# shellcheck source=tests/common.sh
source "$source_folder/tests/common.sh"

ecotlb=$1
need cc
enter_scratch

# build NAME: from standard input.
build() {
	cc -shared -fPIC -Wall -Werror "-I$source_folder/include" -include ecotlb/emu.h -xc - -o "$1.so"
}

sim() {
	"$ecotlb" emulate --engine sim --cores 5 --slice 1ms --csv "$@"
}

# field NAME: that column of the last line.
field() {
	awk -F, -v name="$1" 'NR == 1 { for (i = 1; i <= NF; i++) if ($i == name) at = i } END { print $at }'
}

for scheme in ecotlb invlpgb linux luf; do
	build $scheme <"$source_folder/lib/emu/policy/$scheme.c"
	for work in random swap migrate; do
		sim --workload $work --ops 1500 --policy $scheme >built-in
		sim --workload $work --ops 1500 --policy ./$scheme.so | cmp built-in -
	done
done

build nowait <"$source_folder/examples/emu_policy.c"
for engine in mprotect sim; do
	"$ecotlb" emulate --engine $engine --cores 3 --workload random --ops 1500 --policy nowait.so --csv >result
	(($(field frames_reused <result) && $(field interrupts <result)))
done
(($(sim --ops 50 --policy nowait.so | field shootdown_ns) == 0))
sed 's/\.return_to_user = /.context_switch = /' "$source_folder/examples/emu_policy.c" | build late
expect 1 'the oracle caught nowait' sim --ops 50 --policy late.so >/dev/null

# The example that combines two schemes has the gains of both.
build both <"$source_folder/examples/emu_abis_latr.c"
build directory <"$source_folder/examples/emu_directory.c"
for engine in mprotect 'mprotect --lock-step' sim; do
	read -ra words <<<"$engine"
	for scheme in both directory; do
		"$ecotlb" emulate --engine "${words[@]}" --cores 4 --slice 1ms --workload random --ops 3000 \
			--policy ./$scheme.so --csv >result
		(($(field frames_reused <result) && $(field interrupts <result)))
	done
done
for work in munmap cow; do
	(($(sim --workload $work --ops 200 --policy ./both.so | field interrupts) == 0))
done
held() { sim --workload dedup --ops 200 --policy "$1" | field peak_held_bytes; }
(($(held ./both.so) < $(held latr) / 2))
sed 's/ECOTLB_EMU_WAS_ACCESSED/0/' "$source_folder/examples/emu_abis_latr.c" | build blind
expect 1 'the oracle caught abis+latr' sim --ops 50 --policy ./blind.so >/dev/null

# A page that is rescued from a lazy swap at the last moment must still look shared.
sed 's/flags = ECOTLB_EMU_ACCESS_BITS/& | ECOTLB_EMU_PCIDS/' "$source_folder/examples/emu_abis_latr.c" | build pcids
build rescue <<-'END'
	static void run(struct ecotlb_emu_core *core) {
		struct ecotlb_emu_region *page = ecotlb_emu_shared(core);
		for (uint64_t left = ecotlb_emu_ops(core); left; left--) {
			uint64_t began = ecotlb_emu_now(core);
			uint32_t read_at = ecotlb_emu_random(core, 220);
			if (!ecotlb_emu_id(core)) {
				*page = ecotlb_emu_map(core, 1, 0, 0);
				ecotlb_emu_store(core, page, 0, 0, 1);
				ecotlb_emu_swap(core, *page);
				ecotlb_emu_swap(core, *page);
			}
			ecotlb_emu_barrier(core);
			for (uint32_t step = 0; step < 240; step++, ecotlb_emu_pause(core, 1000))
				if (ecotlb_emu_id(core) && step == read_at) ecotlb_emu_load(core, page, 0, 0);
			ecotlb_emu_barrier(core);
			if (!ecotlb_emu_id(core)) ecotlb_emu_unmap(core, *page);
			ecotlb_emu_done(core, began);
		}
	}
	const struct ecotlb_emu_workload ecotlb_workload = {
		sizeof(ecotlb_workload), "rescue", run, .shared_size = sizeof(struct ecotlb_emu_region) };
END
"$ecotlb" emulate --engine sim --lock-step --tick 100us --cores 2 --ops 4000 --workload ./rescue.so --policy ./pcids.so

# One interrupt is sent, and three are forwarded. A page that no other core has filled needs none.
sim --ops 50 --policy ./directory.so >result
(($(field shootdowns <result) == 50 && $(field interrupts <result) == 200))
(($(sim --workload dedup --ops 200 --policy ./directory.so | field interrupts) == 0))

# As the first release laid it out: what follows `state_size` is not the scheme's.
build released <<-'END'
	const struct ecotlb_emu_scheme ecotlb_scheme = {
		offsetof(struct ecotlb_emu_scheme, flags), "ipi", ecotlb_emu_shoot, .flags = ~0ULL };
END
cmp <(sim --ops 50 --policy ipi) <(sim --ops 50 --policy ./released.so)

# Every run must start from the same shared bytes.
build work <<-'END'
	static int frees = 7;
	static void run(struct ecotlb_emu_core *core)
	{
		for (int *left = ecotlb_emu_shared(core); !ecotlb_emu_id(core) && *left; --*left) {
			struct ecotlb_emu_region region = ecotlb_emu_map(core, 1, 0, 0);
			uint64_t began;

			ecotlb_emu_store(core, &region, 0, 0, 1);
			began = ecotlb_emu_now(core);
			ecotlb_emu_unmap(core, region);
			ecotlb_emu_done(core, began);
		}
	}
	const struct ecotlb_emu_workload ecotlb_workload = {
		sizeof(ecotlb_workload), "seven", run, &frees, sizeof(frees) };
END
(($(sim --workload ./work.so --policy ipi,./linux.so | field interrupts) == 7 * 4))

# Of five cores, one ticks at each whole millisecond.
build ticks <<-'END'
	static void tick(struct ecotlb_emu_core *core)
	{
		if (ecotlb_emu_now(core) % 1000000 < 50000)
			ecotlb_emu_flush(core, 0);
	}
	const struct ecotlb_emu_scheme ecotlb_scheme = {
		sizeof(ecotlb_scheme), "ticks", ecotlb_emu_shoot, .tick = tick, .flags = ECOTLB_EMU_PCIDS };
END
sim --workload anon --ops 16000 --policy ./ticks.so >result
late=$(($(field full_flushes <result) - $(field duration_ns <result) / 1000000))
((late >= 0 && late <= 1))

# Before Linux 5.13, each page that a NUMA hinting fault migrates costs a shootdown.
for scheme in ipi pcid latr ecotlb linux; do
	sim --workload numa --footprint 1024 --ops 80000 --policy $scheme >result
	old=$([[ $scheme == linux ]] && echo 0 || echo 1)
	(($(field migrations <result)))
	((($(field shootdowns <result) >= $(field migrations <result)) == old))
done

# Since Linux 6.4, a page fault does not wait for the munmap of another mapping.
build beside <<-'END'
	static void run(struct ecotlb_emu_core *core)
	{
		struct ecotlb_emu_region region = ecotlb_emu_map(core, 512, 0, 0);
		uint64_t began;

		ecotlb_emu_barrier(core);
		if (ecotlb_emu_id(core) == 0)
			ecotlb_emu_unmap(core, region);
		ecotlb_emu_pause(core, 5000);
		began = ecotlb_emu_now(core);
		if (ecotlb_emu_id(core) == 1) {
			ecotlb_emu_store(core, &region, 0, 0, 1);
			ecotlb_emu_done(core, began);
		}
	}
	const struct ecotlb_emu_workload ecotlb_workload = { sizeof(ecotlb_workload), "beside", run };
END
for scheme in pcid linux invlpgb luf ideal; do
	old=$([[ $scheme == pcid ]] && echo 1 || echo 0)
	((($(sim --workload ./beside.so --policy $scheme | field duration_ns) > 5000) == old))
done

# Without PCIDs, only a switch to another process flushes, and one in six of Apache's is not.
sim --workload apache --ops 600 --slice 1s --policy ipi >result
(($(field full_flushes <result) < $(field context_switches <result) * 9 / 10))

for sockets in 1 2 3 4 5; do
	(($(sim --ops 1 --policy linux --sockets $sockets | field sockets) == sockets))
done

grep eco.munmap16.gain "$source_folder/lib/compare/figures.csv" >figures
compare=("$ecotlb" compare --no-measure --figures figures)
"${compare[@]}" --policy ./ecotlb.so,pcid | tee table
grep -E 'most +ecotlb +pcid' table
awk '$1 == "eco.munmap16.gain" { same = $4 == $12 && $4 > 0 && $14 == 0 } END { exit !same }' table
"${compare[@]}" --workload ./work.so --policy ./nowait.so --json | tr -d ' \n' |
	grep -E '"policy":"nowait","workload":"seven","ours":-?[1-9]'
expect 1 'the oracle caught nowait' "${compare[@]}" --policy ./late.so

# A gain that is printed as 0.0 agrees with no published gain, however small that is.
echo '{"format": 1, "parameters": {"unmap_ns": {"value": 1e7, "from": "assumed"}}}' >commodity-16.json
echo eco.munmap16.gain,,,5,% >figures
"${compare[@]}" --machines . | grep -E 'eco.munmap16.gain +5.0 % +0.0 % +-100% +MISS'

# A scheme that never sweeps must end the run, whatever waits for it.
build stuck <<-'END'
	static bool keep(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change) { return true; }
	const struct ecotlb_emu_scheme ecotlb_scheme = { sizeof(ecotlb_scheme), "stuck", ecotlb_emu_shoot,
		keep, .scan_lazily = ecotlb_emu_post, .swap_lazily = ecotlb_emu_post };
END
for work in 'sim munmap --pages 512' 'sim reclaim' 'sim numa' 'mprotect reclaim'; do
	read -ra words <<<"$work"
	expect 1 'stuck has released nothing for' timeout 60 "$ecotlb" emulate --engine "${words[0]}" \
		--cores 2 --slice 1ms --ops 400 --policy ./stuck.so --workload "${words[@]:1}"
done

build uneven <<-'END'
	static void run(struct ecotlb_emu_core *core) {
		for (uint32_t i = 0; i <= ecotlb_emu_id(core); i++)
			ecotlb_emu_barrier(core);
	}
	const struct ecotlb_emu_workload ecotlb_workload = { sizeof(ecotlb_workload), "uneven", run };
END
for engine in sim mprotect 'mprotect --lock-step'; do
	read -ra words <<<"$engine"
	expect 1 'core 1: it waits at barrier 2, but another core has returned' \
		timeout 60 "$ecotlb" emulate --cores 2 --policy pcid --workload ./uneven.so --engine "${words[@]}"
done

cc -w -include stdlib.h -xc - -o frees <<<'int main(void) { free(malloc(1 << 20)); }'
# overruns FIELD: greedy.so is stopped on each kind of core. The small TLB has pages filled again.
overruns() {
	for what in '--engine sim' '--engine mprotect' '--tlb 16 -- ./frees'; do
		read -ra words <<<"$what"
		expect 1 "more state than its \`$1" "$ecotlb" emulate --policy ./greedy.so "${words[@]}" >/dev/null
	done
}

# The first byte past the state stops the run, and so does one far past it.
for index in 3 100000; do
	build greedy <<-END
		static void shoot(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change) {
			((long *)ecotlb_emu_state(core))[$index]++;
			ecotlb_emu_shoot(core, change);
		}
		const struct ecotlb_emu_scheme ecotlb_scheme = { sizeof(ecotlb_scheme), "greedy", shoot, .state_size = 24 };
	END
	overruns state_size
done

# A page's state is too small, or its size is left out.
for size in 8 0; do
	build greedy <<-END
		static void fill(struct ecotlb_emu_core *core, uint32_t space, uint32_t page) {
			((long *)ecotlb_emu_page_state(core, space, page))[1]++;
		}
		const struct ecotlb_emu_scheme ecotlb_scheme = {
			sizeof(ecotlb_scheme), "greedy", ecotlb_emu_shoot, .fill = fill, .page_state_size = $size };
	END
	overruns page_state_size
done

build untimed <<-'END'
	static void run(struct ecotlb_emu_core *core) {}
	const struct ecotlb_emu_workload ecotlb_workload = { sizeof(ecotlb_workload), "untimed", run };
END
sim --workload ./untimed.so --policy linux >result
[[ $(field ops <result) == 0 && -z $(field op_ns <result) ]]

expect 1 "cannot load './none.so': No such file" sim --policy ./none.so
expect 1 'must be built with cc -shared' sim --policy ./figures
expect 1 "defines no \`ecotlb_scheme" sim --policy ./work.so
expect 1 "defines no \`ecotlb_workload" sim --workload ./luf.so
while IFS='|' read -r fields reason; do
	build bad <<<"void absent(struct ecotlb_emu_core *);
		const struct ecotlb_emu_scheme ecotlb_scheme = { sizeof(ecotlb_scheme), $fields };"
	expect 1 "$reason" sim --policy ./bad.so
done <<-'END'
	"a"|needs its `size` and `shoot`
	"a", ecotlb_emu_shoot, .tick = absent|undefined symbol: absent
	"a", ecotlb_emu_shoot, .flags = 1 << 20|a flag that this release does not know
	"a", ecotlb_emu_shoot, .move_lazily = ecotlb_emu_post|needs `flush_moved`
	"a", ecotlb_emu_shoot, .flags = ECOTLB_EMU_ACCESS_BITS + ECOTLB_EMU_BATCHED|combined with batches
	"a", ecotlb_emu_shoot, .page_state_size = 129|limit of 128 bytes
	"a,\"b", ecotlb_emu_shoot|`name` must be
	"a", ecotlb_emu_broadcast|a broadcast needs ECOTLB_EMU_HARDWARE
END
