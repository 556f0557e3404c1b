# SPDX-License-Identifier: MIT
"""One thread hashes passwords with Argon2, which takes a block of 64 MiB for each."""

from argon2 import low_level

for user in range(8):
    digest = low_level.hash_secret_raw(
        b"secret", b"salt of user %d" % user, time_cost=1, memory_cost=64 * 1024,
        parallelism=1, hash_len=16, type=low_level.Type.ID)
    print(digest.hex())
