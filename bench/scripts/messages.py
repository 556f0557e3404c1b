# SPDX-License-Identifier: MIT
"""One thread receives short messages into a new buffer of 256 KiB each, as asyncio does."""

import socket

sender, receiver = socket.socketpair()
received = 0
for number in range(30000):
    sender.sendall(b"message %d" % number)
    received += len(receiver.recv(256 * 1024))
print(received)
