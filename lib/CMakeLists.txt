# A layer, as ecotlb-`name`, with the layers that it uses. Bare targets link ecotlb-`name`-bare.
function(add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 its "" "" "USES;LIBRARIES;DEFINITIONS;INCLUDES")
  foreach(suffix "" -bare)
    set(target ecotlb-${name}${suffix})
    if(suffix AND NOT ECOTLB_SANITIZE)
      add_library(${target} ALIAS ecotlb-${name})
      break()
    endif()
    add_library(${target} STATIC EXCLUDE_FROM_ALL ${its_UNPARSED_ARGUMENTS})
    list(TRANSFORM its_USES REPLACE "(.+)" "ecotlb-\\1${suffix}" OUTPUT_VARIABLE layers)
    target_link_libraries(${target} PUBLIC ${layers} ${its_LIBRARIES})
    target_compile_definitions(${target} PRIVATE ${its_DEFINITIONS})
    target_include_directories(${target} SYSTEM PRIVATE ${its_INCLUDES})
    if(suffix)
      make_bare(${target})
    endif()
  endforeach()
endfunction()

add_layer(ring ring/layout.c ring/ring.c)

# Those that the preload libraries use need nothing but libc.
add_layer(sys
  sys/clock.c sys/features.c sys/lock.c sys/log.c sys/memory.c sys/output.c sys/per_process.c
  sys/proc.c sys/rights.c sys/thread.c sys/uffd.c util/units.c
  LIBRARIES Threads::Threads)
add_layer(vm vm/calls.c USES sys)
add_layer(heap
  heap/allowance.c heap/cache.c heap/extents.c heap/heap.c heap/place.c heap/release.c heap/zero.c
  USES sys)
add_layer(lazy
  lazy/blocks.c lazy/counters.c lazy/discard.c lazy/file.c lazy/heaps.c lazy/heat.c lazy/mapping.c
  lazy/process.c lazy/ranges.c lazy/reclaimer.c lazy/reservation.c
  USES heap)
add_layer(far
  far/evict.c far/fetch.c far/kernel.c far/logger.c far/loop.c far/mailbox.c far/pager.c
  far/pages.c far/pins.c far/radix.c far/requests.c far/slab.c far/slots.c far/spans.c
  far/streams.c
  far/store/copies.c far/store/file.c far/store/lease.c far/store/nbd.c far/store/store.c
  USES sys LIBRARIES ${CMAKE_DL_LIBS} INCLUDES ${nbd_INCLUDE_DIRS} ${xxhash_INCLUDE_DIRS}
  DEFINITIONS XXH_INLINE_ALL $<$<BOOL:${ECOTLB_NBD}>:HAVE_LIBNBD>)
add_layer(advice advice/remedies.c)
add_layer(settings intercept/settings.c intercept/tally.c USES lazy advice)
add_layer(far-settings intercept/far_settings.c USES far settings)

add_layer(cpus sys/cpus.c USES sys LIBRARIES PkgConfig::numa)
# A new engine, scheme or workload needs no line here.
file(GLOB_RECURSE emu_sources CONFIGURE_DEPENDS emu/*.c)
list(FILTER emu_sources EXCLUDE REGEX "/api.c$")
add_layer(emu ${emu_sources} USES ring cpus)
# emu/policy/portable.c says why.
foreach(scheme ecotlb invlpgb linux luf)
  set_source_files_properties(emu/policy/${scheme}.c PROPERTIES
    COMPILE_DEFINITIONS ecotlb_scheme=emu_scheme_${scheme})
endforeach()

# `sys` completed for a program, as opposed to a preload library.
add_layer(host sys/cgroups.c sys/input.c sys/spawn.c sys/spinners.c util/shell.c
  util/string_table.c util/vec.c USES cpus)
target_sources(ecotlb-host INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/sys/call.c)
if(ECOTLB_SANITIZE)
  target_sources(ecotlb-host-bare INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/sys/call.c)
endif()

# Bound at load, since lazy binding is not safe where these run; never unloaded, for their threads.
function(add_shared name map)
  add_library(${name} SHARED ${ARGN})
  target_link_options(${name} PRIVATE
    LINKER:-z,now,-z,nodelete,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/${map})
  set_target_properties(${name} PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${map})
endfunction()

# libecotlb

add_library(ecotlb-api OBJECT emu/api.c far/api.c lazy/api.c lazy/api_blocks.c lazy/jemalloc.c
  lazy/readers.c sys/call.c sys/task.c)
set(layers ecotlb-emu ecotlb-far ecotlb-lazy ecotlb-heap ecotlb-cpus ecotlb-ring ecotlb-sys)

add_shared(ecotlb libecotlb.map $<TARGET_OBJECTS:ecotlb-api>)
target_link_libraries(ecotlb PRIVATE ${layers})
target_link_options(ecotlb PRIVATE LINKER:-Bsymbolic-functions)
set_target_properties(ecotlb PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

# One object with only the public names left, so that ours cannot clash with a program's.
list(TRANSFORM layers REPLACE "(.+)" "$<TARGET_FILE:\\1>" OUTPUT_VARIABLE archives)
add_custom_command(
  OUTPUT ecotlb.o
  COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -o ecotlb.o $<TARGET_OBJECTS:ecotlb-api> ${archives}
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden ecotlb.o
  DEPENDS ecotlb-api $<TARGET_OBJECTS:ecotlb-api> ${layers}
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(ecotlb-static STATIC ${CMAKE_CURRENT_BINARY_DIR}/ecotlb.o)
target_link_libraries(ecotlb-static INTERFACE numa pthread ${CMAKE_DL_LIBS})
set_target_properties(ecotlb-static PROPERTIES OUTPUT_NAME ecotlb EXPORT_NAME static
  LINKER_LANGUAGE C ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

foreach(library ecotlb ecotlb-static)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
endforeach()
add_library(ecotlb::ecotlb ALIAS ecotlb)
add_library(ecotlb::static ALIAS ecotlb-static)

# The preload libraries

# Their layers are compiled again, to be inlined into the hooks, which halves what those add to a call.
include(CheckIPOSupported)
set(inline_layers OFF)
if(NOT ECOTLB_SANITIZE)
  check_ipo_supported(RESULT inline_layers)
endif()
add_library(ecotlb-hook-layers OBJECT EXCLUDE_FROM_ALL)
foreach(layer sys vm heap lazy settings advice)
  get_target_property(sources ecotlb-${layer} SOURCES)
  target_sources(ecotlb-hook-layers PRIVATE ${sources})
endforeach()
make_bare(ecotlb-hook-layers)
# The checked functions of _FORTIFY_SOURCE are glibc's alone, as are those in weak.h.
target_compile_options(ecotlb-hook-layers PUBLIC
  -U_FORTIFY_SOURCE "SHELL:-include ${CMAKE_CURRENT_SOURCE_DIR}/intercept/weak.h")
set_target_properties(ecotlb-hook-layers PROPERTIES INTERPROCEDURAL_OPTIMIZATION ${inline_layers})

function(add_preload name)
  add_shared(${name} intercept/preload.map
    intercept/bypass.c intercept/chunk.c intercept/config.c intercept/dispatch.c intercept/forks.c
    intercept/glibc.c intercept/hooks.c intercept/inline/code.c intercept/inline/image.c intercept/inline/scan.c
    intercept/libraries.c intercept/malloc.c intercept/next.c intercept/start.c intercept/symbols.c
    intercept/threads.c intercept/untouched.c sys/call_direct.c sys/task_direct.c ${ARGN})
  make_bare(${name})
  set_target_properties(${name} PROPERTIES INTERPROCEDURAL_OPTIMIZATION ${inline_layers})
  target_link_libraries(${name} PRIVATE ecotlb-hook-layers ${CMAKE_DL_LIBS})
  # With this set, libc's headers would rename the very functions that we define.
  target_compile_options(${name} PRIVATE -U_FILE_OFFSET_BITS -U_TIME_BITS)
endfunction()

add_preload(ecotlb-preload intercept/no_far.c intercept/users.c)
target_compile_definitions(ecotlb-preload PRIVATE WITH_FAR=0)
add_preload(ecotlb-preload-far
  intercept/far/blocks.c intercept/far/holders.c intercept/far/hooks.c intercept/far/mappings.c
  intercept/far/private.c intercept/far/process.c intercept/far/start.c intercept/far/threads.c)
target_compile_definitions(ecotlb-preload-far PRIVATE WITH_FAR=1)
target_link_libraries(ecotlb-preload-far PRIVATE ecotlb-far-settings-bare)
set_source_files_properties(intercept/malloc.c intercept/far/blocks.c PROPERTIES
  COMPILE_OPTIONS -fno-builtin)
set_source_files_properties(intercept/libraries.c PROPERTIES
  COMPILE_OPTIONS "-O2;-foptimize-sibling-calls;-fno-sanitize=all")

# libecotlb-cores

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # The names of the system calls, for messages.
  execute_process(COMMAND ${CMAKE_C_COMPILER} -dM -E -include sys/syscall.h -x c /dev/null
    OUTPUT_VARIABLE macros)
  string(REGEX MATCHALL "__NR_[a-z0-9_]+ [0-9]+" calls "${macros}")
  list(TRANSFORM calls REPLACE "__NR_(.+) (.+)" "[\\2] = \"\\1\",")
  list(JOIN calls "\n" calls)
  file(GENERATE OUTPUT call_names.h CONTENT "${calls}\n")

  add_shared(ecotlb-cores cores/cores.map
    cores/api.c cores/buffers.c cores/calls.c cores/clone.c cores/exec.c cores/files.c
    cores/frame.c cores/gate.c cores/launch.c cores/layouts.c cores/memory.c cores/robust.c
    cores/run.c cores/signals.c cores/snapshot.c cores/start.c cores/startup.c cores/supervisor.c
    cores/thread.c cores/trap.c cores/usage.c cores/user.c cores/view.c sys/call_direct.c)
  make_bare(ecotlb-cores)
  target_include_directories(ecotlb-cores PRIVATE ${CMAKE_CURRENT_BINARY_DIR}
    INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(ecotlb-cores PRIVATE ecotlb-emu-bare ${CMAKE_DL_LIBS})
  # A program that chooses its scheme by the variable calls nothing of it.
  target_link_options(ecotlb-cores PRIVATE LINKER:-z,initfirst,-z,defs,-Bsymbolic-functions
    INTERFACE LINKER:--no-as-needed)
  set_target_properties(ecotlb-cores PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION 0 EXPORT_NAME cores)
  add_library(ecotlb::cores ALIAS ecotlb-cores)
  # These run on the program's thread pointer, where a canary may not be in the TLB.
  set_source_files_properties(cores/gate.c cores/trap.c sys/call_direct.c PROPERTIES
    COMPILE_OPTIONS -fno-stack-protector)
endif()

if(NOT ECOTLB_COMMAND)
  return()
endif()

# What only the command uses

function(embed source)
  set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS "${ARGN}")
endfunction()

add_library(ecotlb-render STATIC render/chart.c render/document.c)
target_compile_definitions(ecotlb-render PUBLIC EMBED_ROOT="${PROJECT_SOURCE_DIR}")
target_link_libraries(ecotlb-render PUBLIC ecotlb-host m)
embed(render/document.c ${CMAKE_CURRENT_SOURCE_DIR}/render/document.css)

# Recordings and what is made of them, which needs no eBPF.
add_library(ecotlb-report STATIC
  profile/address.c profile/cause.c profile/metrics.c profile/perf_map.c profile/recording.c
  profile/recording_file.c
  profile/report/advice.c profile/report/callers.c profile/report/diff.c profile/report/folded.c
  profile/report/formats.c profile/report/html.c profile/report/json.c profile/report/perfetto.c
  profile/report/deferral.c profile/report/sections.c profile/report/summary.c profile/report/tasks.c
  profile/report/text.c profile/report/verdict.c)
target_include_directories(ecotlb-report PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(ecotlb-report PUBLIC ecotlb-advice ecotlb-render PkgConfig::jansson PkgConfig::zlib m)
embed(profile/report/html.c ${CMAKE_CURRENT_SOURCE_DIR}/profile/report/flame.js)

add_library(ecotlb-profile STATIC profile/calibrate.c profile/machine_file.c)
target_link_libraries(ecotlb-profile PUBLIC ecotlb-report)
if(ECOTLB_PROFILER)
  target_sources(ecotlb-profile PRIVATE
    profile/estimate.c profile/exporter.c profile/sideband.c profile/modules.c profile/resolver.c
    profile/probes.c profile/profiler.c profile/spaces.c profile/imports.c profile/symbols.c
    profile/tracer.c profile/unwind.c profile/windows.c)
  target_include_directories(ecotlb-profile SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/bpf)
  target_link_libraries(ecotlb-profile PUBLIC PkgConfig::bpf
    PRIVATE PkgConfig::dw PkgConfig::microhttpd iberty)
  add_dependencies(ecotlb-profile skeletons)
else()
  target_sources(ecotlb-profile PRIVATE profile/absent.c)
endif()

add_library(ecotlb-compare STATIC
  compare/compare.c compare/csv_table.c compare/curves.c compare/experiments.c compare/figures.c
  compare/lifetimes.c compare/machines.c compare/metrics.c compare/outcomes.c compare/predict.c
  compare/results.c compare/score.c compare/script.c compare/slices.c)
target_link_libraries(ecotlb-compare PUBLIC ecotlb-emu ecotlb-report ${CSV_LIBRARY})
file(GLOB machines ${PROJECT_SOURCE_DIR}/machines/*.json)
embed(compare/machines.c ${machines})
embed(compare/figures.c ${CMAKE_CURRENT_SOURCE_DIR}/compare/figures.csv)
