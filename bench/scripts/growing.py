# SPDX-License-Identifier: MIT
"""Two threads frame replies of many megabytes, each a little longer than the one before."""

from concurrent.futures import ThreadPoolExecutor


def serve(fill: bytes) -> int:
    sent = 0
    for request in range(36):
        body = fill * (18_000_000 + request % 18 * 1_400_000)
        reply = b"".join([b"length %d\n" % len(body), body, b"\n"])
        sent += len(reply) + reply[-2]
    return sent


with ThreadPoolExecutor(2) as pool:
    print(*pool.map(serve, [b"a", b"b"]))
