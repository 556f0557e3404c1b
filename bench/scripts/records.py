# SPDX-License-Identifier: MIT
"""One thread splits batches of text into records and drops them, so Python unmaps its arenas."""

BATCH = b"\n".join(b"%d," % number + b"field," * 50 for number in range(50000))

print(sum(len(BATCH.split(b"\n")) for _ in range(40)))
