#!/usr/bin/env bash
# run.sh BUILD CASE: the project as others get it. Each case is a function below.
set -euo pipefail
here=$(cd "${BASH_SOURCE[0]%/*}" && pwd)
# shellcheck source=tests/common.sh
source "$here/../common.sh"

build=$1 source_folder=${here%/tests/package}
enter_scratch

build_project() {
	cmake -S "$1" -B built --log-level=WARNING "${@:2}" >/dev/null
	cmake --build built -j "$(nproc)" >/dev/null
}

run_users() {
	local user
	for user; do
		echo "$user"
		"$user"
	done
}

needed_by() {
	readelf -d "$1" | sed -n 's/.*NEEDED.*\[\(.*\)\.so.*/\1/p' | grep -vE '^(ld-linux|libdl$|libpthread$)' | sort | xargs
}

exports_of() {
	nm -D --defined-only "$1" | awk '$2 != "A" { sub(/@.*/, "", $3); print $3 }' | sort -u
}

install_and_move() {
	cmake --install "$build" --prefix "$scratch/first" >/dev/null
	mv first moved
	prefix=$scratch/moved
	libraries=$(dirname "$(find "$prefix" -name libecotlb.a)")
}

# run_examples PREFIX LIBRARIES: those of C++ and jemalloc, built against that installation.
run_examples() {
	local flags examples=$1/share/doc/ecotlb/examples
	read -ra flags < <(PKG_CONFIG_PATH=$2/pkgconfig pkg-config --cflags --libs ecotlb)
	c++ -std=c++17 -Wall -Wextra -Werror -o pmr "$examples/pmr_index.cpp" "${flags[@]}" -pthread
	cc -o hooks "$examples/jemalloc_hooks.c" "${flags[@]}" -ljemalloc
	LD_LIBRARY_PATH=$2 run_users ./pmr ./hooks
}

# run_crate SOURCE: the example of Rust, in a package that takes the crate from there.
run_crate() {
	need cargo
	mkdir -p crate/src
	cp "$source_folder/lib/rust/examples/index.rs" crate/src/main.rs
	printf '[package]\nname = "user"\nversion = "0.1.0"\nedition = "2021"\n[dependencies]\necotlb = { %s }\n' "$1" >crate/Cargo.toml
	CARGO_HOME=$scratch/cargo cargo run -q --manifest-path crate/Cargo.toml | grep reused
}

make_origin() {
	need git
	mkdir origin
	cp -r "$source_folder"/{CMakeLists.txt,cmake,include,lib} origin
	export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
	git -C origin init -qb main
	git -C origin add .
	git -C origin -c user.name=test -c user.email=test@localhost commit -qm test
}

case_command() {
	install_and_move
	"$prefix/bin/ecotlb" run -- grep "$libraries/libecotlb-preload.so" /proc/self/maps
	"$prefix/bin/ecotlb" run --json - -- "$build/tests/hazards/hazards" --churn 10 | grep '"deferred": 10,'
	"$prefix/bin/ecotlb" emulate -- grep "$libraries/libecotlb-cores.so" /proc/self/maps
	grep eco.munmap16.gain "$source_folder/lib/compare/figures.csv" >figures
	"$prefix/bin/ecotlb" compare --figures figures | tee table
	grep -E 'eco.munmap16.gain .* within' table
	grep -E 'saved by ecotlb run|one CPU' table
	"$prefix/bin/ecotlb" doctor | grep -q 'missing.*within system calls' ||
		"$prefix/bin/ecotlb" run --far file:. --local 4M -- "$build/tests/far/far-program" remaps
	[[ $(readelf -d "$prefix/bin/ecotlb" "$libraries"/{,ecotlb/}*.so) != *PATH* ]]
	# Each further library would slow the start of every program under ecotlb run.
	[[ $(needed_by "$prefix/bin/ecotlb") == libc ]]
}

# A side that claims the library and runs stock gives no figure. First the library is an empty one;
# then the command ignores it and writes no counts; then the library is loaded, and defers nothing.
case_unproved() {
	local measure refusal="'ecotlb run' did not use the library"
	(($(nproc) > 1)) || skip 'two CPUs'
	install_and_move
	measure=$libraries/ecotlb/ecotlb-measure
	"$measure" "$prefix/bin/ecotlb" munmap | grep '"saved"'
	cc -shared -xc /dev/null -o "$libraries/libecotlb-preload.so"
	grep eco.munmap16.gain "$source_folder/lib/compare/figures.csv" >figures
	"$prefix/bin/ecotlb" compare --figures figures --json | grep "$refusal"

	# shellcheck disable=SC2016 # for that script
	printf '#!/bin/sh\nuntil [ "$1" = -- ]; do shift; done\nshift\nexec "$@"\n' >stock
	printf '#!/bin/sh\nshift\nexec "%s" run --hold 64K "$@"\n' "$build/ecotlb" >too-small
	chmod +x stock too-small
	expect 1 "$refusal" "$measure" ./stock munmap
	expect 1 "$refusal" "$measure" ./too-small munmap-512
	need /usr/sbin/apache2 wrk
	expect 1 "$refusal" "$measure" ./stock apache
}

as_nobody() {
	setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
}

# After the setcap that doctor advises, record works, and runs no code but the command's own.
case_capabilities() {
	local module status=0
	PATH=$PATH:/usr/sbin:/sbin
	need setcap setpriv
	((EUID == 0)) || skip root
	install_and_move
	chmod 777 .
	module=$libraries/ecotlb/ecotlb-commands.so
	echo 'int command_doctor(void) { return 42; }' | cc -shared -xc - -o "$module"
	"$prefix/bin/ecotlb" doctor || status=$?
	((status == 42))
	chown 65534 "$module"
	"$prefix/bin/ecotlb" doctor >/dev/null

	"$prefix/bin/ecotlb" record -o as-root -- true || skip eBPF
	expect 1 'CAP_BPF and CAP_PERFMON' as_nobody "$prefix/bin/ecotlb" record -- true

	chown 65534 "$prefix/bin/ecotlb"
	if [[ $(findmnt -no OPTIONS -T .) == *nosuid* ]] || grep -q 'NoNewPrivs:.1' /proc/self/status ||
		! setcap cap_bpf,cap_perfmon+ep "$prefix/bin/ecotlb"; then
		skip 'file capabilities'
	fi
	as_nobody "$prefix/bin/ecotlb" doctor | grep 'ok .*loading eBPF programs'
	as_nobody "$prefix/bin/ecotlb" record -- true
	expect 1 'so it loads no code' as_nobody "$prefix/bin/ecotlb" emulate --policy "$module"
	as_nobody "$prefix/bin/ecotlb" run -- grep 'CapEff:.0*$' /proc/self/status
}

case_users() {
	local header shared static cores
	install_and_move
	export PKG_CONFIG_PATH=$libraries/pkgconfig
	read -ra shared < <(pkg-config --cflags --libs ecotlb)
	read -ra static < <(pkg-config --static --cflags --libs ecotlb | sed 's/-lecotlb/-l:libecotlb.a/')
	for header in "$prefix"/include/ecotlb/*.h; do
		echo "#include <ecotlb/${header##*/}>" >alone
		cc -xc -std=c11 -Wall -Wextra -Werror -fsyntax-only alone "-I$prefix/include"
		c++ -xc++ -std=c++11 -Wall -Wextra -Werror -fsyntax-only alone "-I$prefix/include"
	done
	cc -o c-shared "$here/user/user.c" "${shared[@]}"
	c++ -o cxx-shared -xc++ "$here/user/user.c" "${shared[@]}"
	cc -o c-static "$here/user/user.c" "${static[@]}"
	cc -o example "$(find "$prefix" -name far_table.c)" "${shared[@]}"
	readelf -d c-shared | grep -F '[libecotlb.so.0]'
	LD_LIBRARY_PATH=$libraries run_users ./c-shared ./cxx-shared
	run_users ./c-static

	run_examples "$prefix" "$libraries"

	read -ra cores < <(pkg-config --cflags --libs ecotlb-cores)
	cc -o cores "$(find "$prefix" -name cores_threads.c)" -pthread "${cores[@]}"
	LD_LIBRARY_PATH=$libraries ./cores | grep ' frees, '
	cc -o plain -Wl,--as-needed "$here/user/plain.c" "${cores[@]}"
	ECOTLB_POLICY=latr LD_LIBRARY_PATH=$libraries ./plain 2>&1 | grep 'emulated under latr: 1 freeing call'

	build_project "$here/user" "-DCMAKE_PREFIX_PATH=$prefix"
	run_users built/c{,xx}-{ecotlb,static}
	ECOTLB_POLICY=latr built/plain 2>&1 | grep 'emulated under latr: 1 freeing call'
}

case_rust() {
	need cargo
	install_and_move
	PKG_CONFIG_PATH=$libraries/pkgconfig cargo test -q --manifest-path "$prefix/share/ecotlb/rust/Cargo.toml"
}

case_rust-git() {
	make_origin
	run_crate "git = \"file://$scratch/origin\", branch = \"main\""
}

case_fetch() {
	make_origin
	build_project "$here/user" "-DFROM=file://$scratch/origin" "-DEXAMPLES=$source_folder/examples"
	run_users built/c{,xx}-{ecotlb,static} built/{pmr_index,jemalloc_hooks}
	[[ -z $(git -C built/_deps/ecotlb-src status --porcelain) ]]
}

case_deb() {
	need cpack dpkg-deb dpkg-shlibdeps file
	cpack --config "$build/CPackConfig.cmake" -B . >log 2>&1 || { cat log && exit 1; }
	grep -A 2 Warning log && exit 1
	dpkg-deb --field ecotlb_*.deb Depends | grep 'libbpf.*libnuma'
	dpkg-deb --ctrl-tarfile ecotlb_*.deb | tar -xO | grep ldconfig
	dpkg-deb --info ecotlb_*.deb shlibs | grep -E '^libecotlb 0 ecotlb \(>= [0-9.]+\)$'
	dpkg-deb -x ecotlb_*.deb tree
	ls tree/usr/{include/ecotlb/far.h,share/man/man1/ecotlb.1.gz,share/bash-completion/completions/ecotlb}
	tree/usr/bin/ecotlb run --json - -- "$build/tests/hazards/hazards" --churn 10 | grep '"deferred": 10,'
	libraries=$(dirname "$(find "$scratch/tree" -name libecotlb.a)")
	run_examples tree/usr "$libraries"
	PKG_CONFIG_PATH=$libraries/pkgconfig run_crate "path = \"$scratch/tree/usr/share/ecotlb/rust\""
	cmp tree/usr/share/doc/ecotlb/copyright "$source_folder/LICENSE"
	[[ -z $(find tree/usr/share/man -type f ! -name '*.gz') ]]
	[[ $(zcat tree/usr/share/man/man3/ecotlb_flush.3.gz) == '.so '* ]]
	[[ $(man --version 2>&1) == 'man '* ]] || skip man
	[[ $(man -M "$scratch/tree/usr/share/man" 3 ecotlb_flush) == *SYNOPSIS*ecotlb_flush* ]]
}

# Without bench/ and tests/, and with the packages that the two options spare hidden from pkg-config.
case_minimal() {
	local module
	mkdir modules
	for module in jansson zlib numa libxxhash; do
		cp "$(pkg-config --variable=pcfiledir $module)/$module.pc" modules
	done
	export PKG_CONFIG_LIBDIR=$scratch/modules
	mkdir product
	cp -r "$source_folder"/{CHANGELOG.md,CMakeLists.txt,LICENSE,README.md,bpf,cmake,docs,examples,include,lib,machines,man,tools} product
	cmake -S product -B refused >log 2>&1 && exit 1
	tr -s ' \n' ' ' <log | grep 'libnbd-dev.*-DECOTLB_NBD=OFF'
	mkdir -p old/linux
	printf '#include_next <linux/version.h>\n#undef LINUX_VERSION_CODE\n#define LINUX_VERSION_CODE 0x50d00\n' >old/linux/version.h
	cmake -S product -B too-old "-DCMAKE_C_FLAGS=-I$scratch/old" >log 2>&1 && exit 1
	grep 'needs the headers of Linux 5.14' log
	build_project product -DECOTLB_PROFILER=OFF -DECOTLB_NBD=OFF -DECOTLB_WERROR=ON -DCMAKE_BUILD_TYPE=None
	cmake --install built --prefix installed >/dev/null
	[[ $(needed_by built/ecotlb) == libc && $(needed_by built/ecotlb-commands.so) == 'libc libcsv libjansson libm libnuma libz' ]]
	expect 1 '-DECOTLB_PROFILER=ON' built/ecotlb top
	expect 1 '-DECOTLB_NBD=ON' built/ecotlb run --far "nbd+unix:///?socket=$scratch/none" --local 4M -- true
	built/ecotlb doctor | grep 'fix: build with -DECOTLB_PROFILER=ON'
	built/ecotlb report "$source_folder/tests/data/recording-1.data" | grep by_munmap
	built/ecotlb run -- built/ecotlb emulate --ops 10
	(($(nproc) == 1)) || built/ecotlb calibrate --json | grep '"why": "this build has no profiler"'
}

case_arm64() {
	local root=$build/downloads/arm64 library
	need aarch64-linux-gnu-gcc
	[[ -e $root/usr/lib/aarch64-linux-gnu/libnuma.so ]] || skip 'libnuma for arm64'
	PKG_CONFIG_LIBDIR=$root/usr/lib/aarch64-linux-gnu/pkgconfig:$(pkg-config --variable=pc_path pkg-config)
	export PKG_CONFIG_LIBDIR
	build_project "$source_folder" -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
		-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc "-DCMAKE_LIBRARY_PATH=$root/usr/lib/aarch64-linux-gnu" \
		-DECOTLB_COMMAND=OFF -DECOTLB_WERROR=ON -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS=-O1
	for library in built/libecotlb{.a,.so,-preload.so,-preload-far.so}; do
		readelf -h "$library" | grep AArch64
	done
	[[ $(exports_of built/libecotlb.so) == "$(exports_of "$build/libecotlb.so")" ]]
}

case_symbols() {
	local library libc
	sed -n 's/^\t\t\(ecotlb_.*\);/\1/p' "$source_folder/lib/libecotlb.map" | sort >listed
	exports_of "$build/libecotlb.so" | diff listed -
	nm -g --defined-only "$build/libecotlb.a" | awk 'NF == 3 { print $3 }' | sort | diff listed -
	cat "$source_folder"/{include/ecotlb/*.h,lib/emu/access.h} | tr '\n' ' ' | grep -oP 'ECOTLB_API [^(;]*\b\Kecotlb_\w+(?=\()' | sort >declared
	grep -v _cores_ declared | diff listed -
	grep -E '_(cores|emu)_' declared | grep -vx ecotlb_emu_run | diff - <(exports_of "$build/libecotlb-cores.so")
	[[ $(needed_by "$build/libecotlb.so") == 'libc libnuma' ]]

	# A preload library has only names that a libc has, and AddressSanitizer's hook for its options.
	libc=$(ldd "$build/ecotlb" | awk '$1 == "libc.so.6" { print $3 }')
	{ exports_of "$libc" && printf '%s\n' __asan_default_options __gmon_start__ _Fork mseal process_madvise; } | sort -u >known
	for library in "$build"/libecotlb-preload{,-far}.so; do
		[[ $(needed_by "$library") == libc && -z $(exports_of "$library" | comm -23 - known) ]]
	done
}

case_abi() {
	need abidiff
	[[ $(uname -m) == x86_64 ]] || skip 'x86-64, which the dump is of'
	[[ $(readelf -S "$build/libecotlb.so") == *.debug_info* ]] || skip 'a build with debug information'
	abidiff --no-added-syms --suppressions "$here/abi.suppressions" --drop-private-types \
		--headers-dir2 "$source_folder/include/ecotlb" "$here/libecotlb.abi" "$build/libecotlb.so"
}

complete_words() {
	COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMPREPLY=()
	_ecotlb "$1" || true
	echo "${COMPREPLY[*]}"
}

case_manual() {
	local command option name
	install_and_move
	PATH=$prefix/bin:$PATH
	# shellcheck source=tools/completion.sh
	source "$prefix/share/bash-completion/completions/ecotlb"
	[[ $(complete_words ecotlb re) == 'record report' && $(complete_words ecotlb run --fa) == '--far --far-epoch' ]]
	[[ $(complete_words ecotlb emulate --policy i) == 'ideal invlpgb ipi' && -z $(complete_words ecotlb run -- ls --h) ]]
	[[ $(complete_words ecotlb emulate --machine n) == 'no-invpcid-12 numa-120' ]]

	sed 's/\\-/-/g; s/\\f[BIR]//g' "$prefix/share/man/man1/ecotlb.1" >page
	for command in $(complete_words ecotlb ''); do
		[[ $command == -* ]] && continue
		for option in $(complete_words ecotlb "$command" -); do
			[[ $option == --help ]] || sed -n "/^\.SS $command\$/,/^\.S[SH] /p" page | grep -we "$option" >/dev/null ||
				{ echo "ecotlb.1 lacks $command $option" && exit 1; }
		done
	done
	for name in $(exports_of "$libraries/libecotlb.so"; exports_of "$libraries/libecotlb-cores.so"); do
		grep -qw "$name" "$source_folder/lib/emu/access.h" || ls "$prefix/share/man/man3/$name.3" >/dev/null
	done
	need groff
	[[ -z $(groff -man -t -ww -z "$source_folder"/man/* 2>&1 | tee /dev/stderr) ]]
}

"case_$2"
