#!/usr/bin/env bash
# programs.sh ECOTLB NAME ENGINE: a real program does the same under five schemes as on Linux.
set -euo pipefail
here=$(realpath "${BASH_SOURCE[0]%/*}")
# shellcheck source=tests/cores/common.sh
source "$here/common.sh"

ecotlb=$1 name=$2 engine=$3
policies=(ipi pcid latr ecotlb abis)
PATH=$PATH:/usr/sbin:/sbin
enter_scratch
[[ $engine != uffd ]] || need_uffd

# The run had threads and frees, and reused frames, without which the oracle would prove nothing.
check_results() {
	echo "$1: $(field ops) frees, $(field interrupts) interrupts, $(field tlb_misses) misses"
	(($(field threads) > 1 && $(field ops) > 0 && $(field violations) == 0))
	[[ $name == @(pigz|xz|zstd|sort|memcached) ]] || (($(field frames_reused) > 0))
	interrupts[$1]=$(field interrupts)
}
declare -A interrupts

# same_output FILTER COMMAND...
same_output() {
	local policy
	"${@:2}" | $1 >expected
	[[ -s expected ]]
	for policy in "${policies[@]}"; do
		emulate --engine "$engine" --policy "$policy" --tlb 8192 -- "${@:2}" | $1 | cmp - expected
		check_results "$policy"
	done
}

# serve COMMAND...: the client checks every answer. PORT stands for a free one.
serve() {
	local policy port
	for policy in "${policies[@]}"; do
		port=$(python3 "$here/client.py" port)
		"$ecotlb" emulate --json --output results.json --engine "$engine" --policy "$policy" -- "${@//PORT/$port}" &
		python3 "$here/client.py" "$name" "$port" || { kill -KILL $! && false; }
		kill -TERM $!
		wait $! || (($? == 143))
		check_results "$policy"
	done
}

saves_interrupts() {
	((interrupts[pcid] >= 100 && interrupts[ecotlb] * 20 <= interrupts[pcid]))
}

seq 500000 >numbers
case $name in
pigz | pbzip2)
	need "$name"
	same_output cat "$name" -1 -p3 -c numbers
	;;
xz)
	need xz
	same_output cat xz -0 -T3 --block-size=500k -c numbers
	;;
zstd)
	need zstd
	same_output cat zstd -1 -T3 -B1M -c numbers
	;;
sort)
	same_output cat sort --parallel=3 -r numbers
	;;
rg)
	need rg
	same_output sort rg --no-config -j2 --mmap -n define /usr/include/linux
	saves_interrupts
	;;
git)
	need git
	export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
	git init -q . && cp -r /usr/include/linux . && git add linux
	same_output cat git grep --threads 3 --cached -n define
	;;
python)
	need /usr/bin/python3
	same_output cat /usr/bin/python3 -c '
import concurrent.futures, hashlib, subprocess, zlib
def work(n):
    text = zlib.decompress(zlib.compress(str(list(range(n))).encode(), 1))
    return hashlib.sha1(text).hexdigest(), subprocess.check_output(["wc", "-c"], input=text)
print(list(concurrent.futures.ThreadPoolExecutor(4).map(work, range(20000, 60000, 5000))))'
	;;
jemalloc)
	need git
	[[ $(ldconfig -p) == *libjemalloc.so.2* ]] || skip jemalloc
	export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
	git init -q . && cp -r /usr/include/linux . && git add linux
	same_output cat env LD_PRELOAD=libjemalloc.so.2 MALLOC_CONF=dirty_decay_ms:0,muzzy_decay_ms:0,narenas:1 \
		git grep --threads 3 --cached -n define
	tr -d ' \n' <results.json | grep -oE '"madvise":\{"calls":[0-9]{3,}'
	;;
memcached)
	need memcached python3
	serve memcached -l 127.0.0.1 -p PORT -t 3 -u nobody
	;;
apache)
	need apache2 python3
	mkdir www && chmod a+rx . www
	cat >apache.conf <<-END
		LoadModule mpm_event_module /usr/lib/apache2/modules/mod_mpm_event.so
		LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so
		ServerName localhost
		DefaultRuntimeDir .
		PidFile apache.pid
		ErrorLog error.log
		DocumentRoot www
		MaxKeepAliveRequests 0
		EnableSendfile Off
	END
	((EUID)) || printf 'User #65534\nGroup #65534\n' >>apache.conf
	serve apache2 -X -d . -f apache.conf -c 'Listen 127.0.0.1:PORT'
	saves_interrupts
	;;
esac
