#!/usr/bin/env bash
export TSAN_OPTIONS=halt_on_error=1
# A new thread's signal stack can land in a range that a test has just unmapped, and is checking.
# The leak check misreads a thread-local block that malloc puts 16 bytes into a page, and crashes.
export ASAN_OPTIONS=use_sigaltstack=0:intercept_tls_get_addr=0${ASAN_OPTIONS:+:$ASAN_OPTIONS}
# Older sanitizers cannot start under the address randomisation of newer kernels.
if setarch -R true 2>/dev/null; then
	exec setarch -R "$@"
fi
exec "$@"
