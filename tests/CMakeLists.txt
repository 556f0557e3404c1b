find_package(Catch2 REQUIRED)
# Catch2 takes long to optimise, and the code under test is compiled elsewhere.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O0>)
set(here ${CMAKE_CURRENT_SOURCE_DIR})

# Most tests count interrupts or need both CPUs, so they run alone unless `alone` is off.
set(alone ON)
file(STRINGS long.txt long_tests REGEX "^[^#]")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS long.txt)
function(check name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 180 RUN_SERIAL ${alone})
  foreach(pattern ${long_tests})
    if(name MATCHES "^${pattern}$")
      set_tests_properties(${name} PROPERTIES LABELS long)
    endif()
  endforeach()
endfunction()

# Passes only if the command reports this very failure.
function(check_fails name failure)
  check(${name} ${ARGN})
  set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION "${failure}")
endfunction()

# Writes `output`: a source file of the library, with a mistake in it.
function(plant_in_source output file right wrong)
  set(file ${PROJECT_SOURCE_DIR}/lib/${file})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} source)
  string(REPLACE "${right}" "${wrong}" broken "${source}")
  if(broken STREQUAL source)
    message(FATAL_ERROR "'${right}' has gone from ${file}; update the test that plants a mistake there")
  endif()
  file(GENERATE OUTPUT ${output} CONTENT "${broken}")
endfunction()

add_library(sanitized INTERFACE)
target_compile_options(sanitized INTERFACE
  -O1 -fsanitize=address,undefined -fno-sanitize-recover=all)
target_link_options(sanitized INTERFACE -fsanitize=address,undefined)

# Unit and property tests, and those of the command

add_library(catch STATIC unit/main.cpp)
target_link_libraries(catch PUBLIC Catch2::Catch2)
if(Catch2_VERSION VERSION_GREATER_EQUAL 3)
  target_link_libraries(catch PUBLIC Catch2::Catch2WithMain)
endif()

add_library(ring-tests OBJECT unit/ring_test.cpp)
target_link_libraries(ring-tests PUBLIC catch)

add_executable(unit
  unit/blocks_test.cpp unit/calibrate_test.cpp unit/discard_test.cpp unit/emulate_test.cpp
  unit/lazy_test.cpp unit/profile_test.cpp unit/readers_test.cpp unit/run_test.cpp
  unit/sim_test.cpp unit/units_test.cpp)
target_sources(unit PRIVATE
  unit/advice_test.cpp unit/replay_test.cpp unit/try_test.cpp unit/verdict_test.cpp)
target_compile_definitions(unit PRIVATE
  BUILD_DIR="${PROJECT_BINARY_DIR}" SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(unit PRIVATE ring-tests ecotlb ecotlb-sys PkgConfig::jansson PkgConfig::numa)
add_dependencies(unit product hazards causes follow)
foreach(tag ring units lazy blocks discard readers cli emulate emulate-uffd sim
    calibrate-ebpf calibrate-vectors calibrate-timing)
  check(${tag} unit [${tag}])
endforeach()

foreach(tag causes kernel-causes join fallbacks symbols advice pid confined cgroup cpu endings disk
    top verdict refaults storm passed foreign node python next-step allocators go changes kernel-changes
    musl wasmtime huge-pages scrape replay replay-storm)
  check(profile/${tag} unit [profile-${tag}])
endforeach()
check(stats-advice unit [stats-advice])
check(try unit [try])

# Apart, since its copy of the log would hide the library's.
add_executable(unit-report
  unit/report_test.cpp unit/speedup_test.cpp ${PROJECT_SOURCE_DIR}/tools/try/speedup.c)
add_executable(unit-predict unit/predict_test.cpp)
foreach(name report predict)
  target_compile_definitions(unit-${name} PRIVATE
    BUILD_DIR="${PROJECT_BINARY_DIR}" SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(unit-${name} PRIVATE catch ecotlb-report)
  check(${name} unit-${name})
endforeach()
set_tests_properties(ring units report predict PROPERTIES RUN_SERIAL OFF)

check(discard-merged env ECOTLB_DISABLE=process_madvise $<TARGET_FILE:unit> [discard])

add_executable(rcu_index ${PROJECT_SOURCE_DIR}/examples/rcu_index.c)
target_link_libraries(rcu_index PRIVATE PkgConfig::urcu)
add_executable(ring_pool ${PROJECT_SOURCE_DIR}/examples/ring_pool.c)
add_executable(pmr_index ${PROJECT_SOURCE_DIR}/examples/pmr_index.cpp)
foreach(example rcu_index ring_pool pmr_index)
  target_link_libraries(${example} PRIVATE ecotlb Threads::Threads)
  check(example/${example} ${example})
endforeach()

check(interrupts/cycle ${here}/interrupts.sh ${PROJECT_BINARY_DIR} 99)
check(interrupts/no-reuse ${here}/interrupts.sh ${PROJECT_BINARY_DIR} 90 --no-reuse)

foreach(folder confined differential emu far hazards heap profile)
  add_subdirectory(${folder})
endforeach()
if(TARGET ecotlb-cores)
  add_subdirectory(cores)
endif()

# The rest have sanitizers of their own, or run no code of ours that the above do not.
if(ECOTLB_SANITIZE)
  return()
endif()

check(demo ${here}/demo.sh $<TARGET_FILE:ecotlb-demo> $<TARGET_FILE:confine>)

# The ring's three proofs, and each again on a ring where the first core to sweep completes

set(ring_dir ${PROJECT_SOURCE_DIR}/lib/ring)
plant_in_source(ring-no-wait.c ring/ring.c
  "rest = word & ~(uint64_t)cores" "rest = word >> 32 << 32")
set(ring_no_wait ${CMAKE_CURRENT_BINARY_DIR}/ring-no-wait.c)

add_executable(unit-no-wait ${ring_no_wait} ${ring_dir}/layout.c)
target_link_libraries(unit-no-wait PRIVATE ring-tests)
check_fails(ring-no-wait "FAILED:.*complete" unit-no-wait [property])

function(add_torture name)
  add_executable(${name} ${ARGN})
  target_compile_options(${name} PRIVATE -fsanitize=thread)
  target_compile_definitions(${name} PRIVATE ECOTLB_DEBUG=1)
  target_link_options(${name} PRIVATE -fsanitize=thread)
  target_link_libraries(${name} PRIVATE Threads::Threads)
endfunction()

foreach(layer sys vm heap lazy)
  get_target_property(${layer}_sources ecotlb-${layer} SOURCES)
endforeach()
list(APPEND lazy_sources ${heap_sources} ${sys_sources} sys/task.c)
set(radix_sources far/radix.c far/slab.c sys/lock.c sys/per_process.c)
list(TRANSFORM radix_sources PREPEND ${PROJECT_SOURCE_DIR}/lib/)
list(TRANSFORM lazy_sources PREPEND ${PROJECT_SOURCE_DIR}/lib/)
list(TRANSFORM vm_sources PREPEND ${PROJECT_SOURCE_DIR}/lib/)
set(call_source ${PROJECT_SOURCE_DIR}/lib/sys/call.c)

add_torture(ring-torture torture/ring.c ${ring_dir}/ring.c ${ring_dir}/layout.c)
add_torture(ring-torture-no-wait torture/ring.c ${ring_no_wait} ${ring_dir}/layout.c)
add_torture(lazy-torture torture/lazy.c ${lazy_sources} ${call_source}
  ${PROJECT_SOURCE_DIR}/lib/lazy/api.c ${PROJECT_SOURCE_DIR}/lib/lazy/readers.c)
add_torture(blocks-torture torture/blocks.c ${lazy_sources} ${call_source})
add_torture(radix-torture torture/radix.c ${radix_sources})
target_link_libraries(radix-torture PRIVATE ecotlb-host)

# The preload library itself. The sanitizer's hooks come after it, and must not count as a watcher.
get_target_property(hook_sources ecotlb-preload SOURCES)
list(TRANSFORM hook_sources PREPEND ${PROJECT_SOURCE_DIR}/lib/)
list(FILTER hook_sources EXCLUDE REGEX "/(scan|task_direct).c$")
add_library(torture-preload MODULE ${hook_sources} ${lazy_sources} ${vm_sources}
  torture/kernel_order.c torture/no_scan.c)
target_compile_options(torture-preload PRIVATE -fsanitize=thread)
target_compile_definitions(torture-preload PRIVATE WITH_FAR=0 ECOTLB_DEBUG=1)
target_link_libraries(torture-preload PRIVATE ecotlb-settings)
target_link_options(torture-preload PRIVATE -fsanitize=thread
  LINKER:--version-script=${here}/torture/preload.map
  LINKER:--wrap=os_syscall6
  LINKER:--wrap=bypass_find_interposer,--defsym=__wrap_bypass_find_interposer=libraries_scan)
set_target_properties(torture-preload PROPERTIES
  EXPORT_COMPILE_COMMANDS OFF LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_executable(run-torture torture/run.c)
target_compile_options(run-torture PRIVATE -fsanitize=thread)
target_link_options(run-torture PRIVATE -fsanitize=thread)
target_link_libraries(run-torture PRIVATE Threads::Threads)
add_dependencies(run-torture torture-preload)
# Its symbolizer would call our mmap(), so a report has offsets, for addr2line.
function(check_run_torture name counts)
  check(${name} ${here}/sanitized.sh env LD_PRELOAD=$<TARGET_FILE:torture-preload>
    TSAN_OPTIONS=halt_on_error=1:symbolize=0:report_thread_leaks=0
    ECOTLB_JSON=- ${ARGN} $<TARGET_FILE:run-torture>)
  set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION Sanitizer PASS_REGULAR_EXPRESSION
    "done.*\"deferred\": [1-9].*\"reused\": [1-9].*\"batches\": [1-9]${counts}")
endfunction()
check_run_torture(run-torture "")
check_run_torture(run-torture-tight ".*\"madvise_in_place\": [1-9]"
  ECOTLB_EPOCH=1ms ECOTLB_HOLD=256K ECOTLB_MADVISE=1 ECOTLB_FILES=1)
check(lazy-torture-tight ${here}/sanitized.sh $<TARGET_FILE:lazy-torture> 40000 1 tight)

foreach(name blocks-torture radix-torture ring-torture lazy-torture)
  check(${name} ${here}/sanitized.sh $<TARGET_FILE:${name}>)
endforeach()
check_fails(ring-torture-no-wait "data race|reused before the last sweep"
  ${here}/sanitized.sh $<TARGET_FILE:ring-torture-no-wait>)

set(alone OFF)
add_executable(jemalloc-hooks heap/jemalloc.c)
add_executable(jemalloc_hooks ${PROJECT_SOURCE_DIR}/examples/jemalloc_hooks.c)
foreach(program jemalloc-hooks jemalloc_hooks)
  target_link_libraries(${program} PRIVATE ecotlb PkgConfig::jemalloc Threads::Threads)
endforeach()
check(jemalloc-hooks jemalloc-hooks)
check(layers ${here}/layers.sh ${PROJECT_SOURCE_DIR})
check(compare-page unit [compare-page])
check(model ${here}/model/check.sh ${here}/model/ring.pml)
foreach(fault NO_WAIT NO_GENERATION NO_RECHECK NO_CATCH_UP NO_OWN_QUEUE)
  string(TOLOWER ${fault} name)
  string(REPLACE _ - name ${name})
  check_fails(model-${name} "assertion violated"
    ${here}/model/check.sh ${here}/model/ring.pml -D${fault})
endforeach()

# Real programs

foreach(program rg git xz jemalloc mimalloc node java)
  check(program/${program} ${here}/programs.sh $<TARGET_FILE:ecotlb-command> ${program})
endforeach()

# The project as others get it

foreach(case command unproved capabilities users rust rust-git fetch deb minimal arm64 symbols abi manual)
  check(package/${case} ${here}/package/run.sh ${PROJECT_BINARY_DIR} ${case})
endforeach()
# So that the linter knows how to compile them.
add_library(other-builds OBJECT EXCLUDE_FROM_ALL package/user/plain.c package/user/user.c
  ${PROJECT_SOURCE_DIR}/lib/profile/absent.c ${PROJECT_SOURCE_DIR}/tools/no_profiler.c)
target_include_directories(other-builds PRIVATE ${PROJECT_SOURCE_DIR})
