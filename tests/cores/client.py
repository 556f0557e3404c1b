"""client.py port|memcached PORT|apache PORT: finds a port, or loads a server and checks it."""
import random
import socket
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

CLIENTS = 3
DEPTH = 20  # requests that are sent before the first answer is read


def connect(port: int) -> socket.socket:
    for _ in range(600):
        try:
            return socket.create_connection(("127.0.0.1", port), timeout=60)
        except ConnectionRefusedError:
            time.sleep(0.05)
    sys.exit("the server did not start")


def load_memcached(port: int, seed: int) -> None:
    rolls = random.Random(seed)
    stream = connect(port).makefile("rwb")
    values = {}
    for _ in range(500):
        key, value = b"%d-%d" % (seed, rolls.randrange(50)), rolls.randbytes(rolls.randrange(20000))
        values[key] = value
        other = rolls.choice(list(values))
        stream.write(b"set %s 0 0 %d\r\n%s\r\nget %s\r\n" % (key, len(value), value, other))
        stream.flush()
        value = values[other]
        answer = b"STORED\r\nVALUE %s 0 %d\r\n%s\r\nEND\r\n" % (other, len(value), value)
        assert stream.read(len(answer)) == answer


def load_apache(port: int, seed: int) -> None:
    page = random.Random(seed).randbytes(10000)
    Path(f"www/{seed}").write_bytes(page)
    stream = connect(port).makefile("rwb")
    for _ in range(25):
        stream.write(b"GET /%d HTTP/1.1\r\nHost: localhost\r\n\r\n" % seed * DEPTH)
        stream.flush()
        for _ in range(DEPTH):
            assert stream.readline() == b"HTTP/1.1 200 OK\r\n"
            while stream.readline().strip():
                pass
            assert stream.read(len(page)) == page


if __name__ == "__main__":
    if sys.argv[1] == "port":
        print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])
    else:
        load = load_apache if sys.argv[1] == "apache" else load_memcached
        with ProcessPoolExecutor(CLIENTS) as pool:
            list(pool.map(load, [int(sys.argv[2])] * CLIENTS, range(CLIENTS)))
