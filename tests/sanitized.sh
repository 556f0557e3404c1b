#!/usr/bin/env bash
# Older sanitizers cannot start under the address randomisation of newer kernels.
export TSAN_OPTIONS=halt_on_error=1
if setarch -R true 2>/dev/null; then
	exec setarch -R "$@"
fi
exec "$@"
