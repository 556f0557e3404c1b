#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""workloads.py ECOTLB: measures the constants of lib/emu/workload on the real programs."""
import contextlib
import glob
import os
import re
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable, Iterator

ECOTLB = os.path.abspath(sys.argv[1])
APACHE = "/usr/sbin/apache2 -d . -f conf"
# The second line has Debian's settings for mpm_event, except that no idle process is ended.
SETTINGS = """ServerName localhost;DefaultRuntimeDir .;PidFile pid;ErrorLog log;DocumentRoot .
StartServers 2;MinSpareThreads 25;MaxSpareThreads 150;ThreadsPerChild 25;MaxRequestWorkers 150
MaxKeepAliveRequests 0;User #65534;Group #65534;Listen 127.0.0.1:{0}
LoadModule mpm_event_module /usr/lib/apache2/modules/mod_mpm_event.so
LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so""".replace(";", "\n")


@contextlib.contextmanager
def serve(command: str) -> Iterator[tuple[int, int]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    Path("conf").write_text(SETTINGS.format(port))
    with subprocess.Popen(command.format(port).split(), start_new_session=True) as server:
        try:
            time.sleep(1)
            yield server.pid, port
        finally:
            server.terminate()


def cpu_ns(pid: int) -> int:
    return sum(int(Path(path).read_text().split()[0])
               for path in glob.glob(f"/proc/{pid}/task/*/schedstat"))


def ask(peers: list[socket.socket], request: bytes, end: bytes) -> None:
    for peer in peers:
        peer.sendall(request)
    for peer in peers:
        while not peer.recv(65536).endswith(end):
            pass


def pages_touched(pid: int, port: int, request: bytes, end: bytes) -> float:
    with socket.create_connection(("127.0.0.1", port)) as peer:
        ask([peer], request, end)
        time.sleep(0.01)
        # The second also flushes the TLB, whose entries would leave their access bits clear.
        for what in "1", "4":
            Path(f"/proc/{pid}/clear_refs").write_text(what)
        ask([peer], request, end)
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(re.findall(r"Referenced: +(\d+)", rollup)[0]) / 4


def apache() -> dict[str, float]:
    """Under run --files a request makes no mapping, so all of its time is computing."""
    Path("page").write_text("a" * 10237 + "END")
    with serve(f"{ECOTLB} run --files -- {APACHE} -DFOREGROUND") as (pid, port):
        load = f"wrk -t1 -c400 -d5s http://127.0.0.1:{port}/page".split()
        subprocess.check_output(load)
        children = list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))
        before = [cpu_ns(child) for child in children]
        requests = re.findall(r"(\d+) requests in", subprocess.check_output(load, text=True))[0]
        times = [cpu_ns(child) - ns for child, ns in zip(children, before)]
    with serve(f"{APACHE} -X") as (pid, port):
        pages = pages_touched(pid, port, b"GET /page HTTP/1.1\r\nHost: a\r\n\r\n", b"END")
    return {"request_ns": sum(times) / int(requests), "busy_pages": pages}


def memcached() -> dict[str, float]:
    """On its client's CPU, and without preempting it, the server sleeps once for 32 requests."""
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cpus)})
    with serve("chrt -b 0 memcached -u nobody -t 1 -l 127.0.0.1 -p {0}") as (pid, port):
        peers = [socket.create_connection(("127.0.0.1", port)) for _ in range(32)]
        ask(peers, b"set key 0 0 300\r\n" + b"a" * 300 + b"\r\n", b"\r\n")
        before = cpu_ns(pid)
        for _ in range(5000):
            ask(peers, b"get key\r\n", b"END\r\n")
        result = {"request_ns": (cpu_ns(pid) - before) / 5000 / len(peers),
                  "busy_pages": pages_touched(pid, port, b"get key\r\n", b"END\r\n")}
    os.sched_setaffinity(0, cpus)
    return result


def pbzip2() -> dict[str, float]:
    """As in ABIS's section 5.3, but on C headers."""
    subprocess.run("tar c /usr/include 2>&- | head -c 50M >input", shell=True, check=True)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.check_output("pbzip2 -r -b5 -c input".split())
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return {"page_ns": seconds * 1e9 * 4096 / os.path.getsize("input")}


def report(program: Callable[[], dict[str, float]]) -> None:
    rounds = [program() for _ in range(5)]
    for name in rounds[0]:
        values = [one[name] for one in rounds]
        print(f"{program.__name__} {name}: {statistics.median(values):.1f} measured,"
              f" from {min(values):.1f} to {max(values):.1f}")


with tempfile.TemporaryDirectory() as folder:
    os.chmod(folder, 0o755)
    os.chdir(folder)
    for each in apache, memcached, pbzip2:
        report(each)
