"""instances.py STEP: makes a wasmtime instance for each request, after that many remedies."""
import sys

import wasmtime
from wasmtime import _ffi as native

config = wasmtime.Config()
if int(sys.argv[1]) >= 1:
    pool = native.wasmtime_pooling_allocation_config_new()
    if int(sys.argv[1]) >= 2:
        native.wasmtime_pooling_allocation_config_linear_memory_keep_resident_set(pool, 1 << 20)
        native.wasmtime_pooling_allocation_config_table_keep_resident_set(pool, 1 << 20)
    native.wasmtime_pooling_allocation_strategy_set(config.ptr(), pool)
engine = wasmtime.Engine(config)
module = wasmtime.Module(engine, """(module (memory 4) (start 0)
    (func (memory.fill (i32.const 0) (i32.const 1) (i32.const 131072))))""")
for _ in range(1000):
    store = wasmtime.Store(engine)
    wasmtime.Instance(store, module, [])
    store.close()
