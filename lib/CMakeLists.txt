# The layers. Those that the preload library uses need nothing but libc.
add_library(ring STATIC ring/layout.c ring/ring.c)

add_library(os STATIC
  os/features.c os/helpers.c os/log.c os/output.c os/proc.c os/sys.c os/units.c)
target_link_libraries(os PUBLIC Threads::Threads)

add_library(lazy STATIC
  lazy/anon.c lazy/calls.c lazy/discard.c lazy/files.c lazy/fresh.c lazy/grace.c lazy/headroom.c
  lazy/lock.c lazy/pageset.c lazy/pool.c lazy/process.c lazy/readers.c lazy/reclaimer.c
  lazy/release.c lazy/table.c)
target_link_libraries(lazy PUBLIC ring os)

add_library(settings STATIC preload/settings.c preload/tally.c)
target_link_libraries(settings PUBLIC os)

add_library(far STATIC
  far/evict.c far/fetch.c far/kernel.c far/pager.c far/pages.c far/requests.c far/spans.c
  far/store_file.c far/store_nbd.c far/threads.c)
target_compile_definitions(far PRIVATE XXH_INLINE_ALL $<$<BOOL:${ECOTLB_NBD}>:HAVE_LIBNBD>)
target_include_directories(far SYSTEM PRIVATE ${nbd_INCLUDE_DIRS} ${xxhash_INCLUDE_DIRS})
target_link_libraries(far PUBLIC os ${CMAKE_DL_LIBS})

add_library(far-settings STATIC preload/far_settings.c)
target_link_libraries(far-settings PUBLIC far settings)

add_library(cpus STATIC os/cpus.c)
target_link_libraries(cpus PUBLIC os PkgConfig::numa)

# `os` completed for a program, as opposed to the preload library.
add_library(host STATIC os/cgroups.c os/rows.c os/spinners.c os/texts.c)
target_sources(host INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/os/gate.c)
target_link_libraries(host PUBLIC cpus)

# A new engine, scheme or workload needs no line here.
file(GLOB_RECURSE emu_sources CONFIGURE_DEPENDS emu/*.c)
list(FILTER emu_sources EXCLUDE REGEX "/api.c$")
add_library(emu STATIC ${emu_sources})
target_link_libraries(emu PUBLIC ring cpus)

add_library(page STATIC page/chart.c page/sheet.c)
target_compile_definitions(page PUBLIC EMBED_ROOT="${PROJECT_SOURCE_DIR}")
target_link_libraries(page PUBLIC host m)
set_source_files_properties(page/sheet.c PROPERTIES
  OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/page/sheet.css)
set_source_files_properties(profile/report/html.c PROPERTIES
  OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/profile/report/flame.js)

file(GLOB machines ${PROJECT_SOURCE_DIR}/machines/*.json)
set_source_files_properties(profile/machines.c PROPERTIES OBJECT_DEPENDS "${machines}")

# Recordings and what is made of them, which needs no eBPF.
add_library(report STATIC
  profile/cause.c profile/http.c profile/metrics.c profile/recording.c profile/recording_file.c
  profile/report/advice.c profile/report/diff.c profile/report/folded.c profile/report/formats.c
  profile/report/html.c profile/report/json.c profile/report/parties.c profile/report/perfetto.c
  profile/report/sections.c profile/report/summary.c profile/report/text.c)
target_include_directories(report PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(report PUBLIC page PkgConfig::jansson PkgConfig::zlib m)

add_library(profile STATIC
  profile/calibrate.c profile/changes.c profile/machine_file.c profile/machines.c
  profile/modules.c profile/naming.c
  profile/probes.c profile/profiler.c profile/spaces.c profile/symbols.c profile/tracer.c
  profile/unwind.c)
target_include_directories(profile SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/bpf)
target_link_libraries(profile PUBLIC emu report PkgConfig::bpf PRIVATE PkgConfig::dw iberty)
add_dependencies(profile skeletons)

add_library(compare STATIC compare/compare.c compare/experiments.c compare/figures.c
  compare/results.c)
target_link_libraries(compare PUBLIC profile)
set_source_files_properties(compare/figures.c PROPERTIES
  OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/compare/figures.csv)

# Bound at load, since lazy binding is not safe where these run; never unloaded, for the reclaimer.
function(add_product name map)
  add_library(${name} SHARED ${ARGN})
  target_link_libraries(${name} PRIVATE lazy)
  target_link_options(${name} PRIVATE
    LINKER:-z,now,-z,nodelete,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/${map})
  set_target_properties(${name} PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${map})
endfunction()

add_product(ecotlb libecotlb.map emu/api.c far/api.c lazy/api.c os/gate.c)
target_link_libraries(ecotlb PRIVATE emu far)
target_include_directories(ecotlb INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_link_options(ecotlb PRIVATE LINKER:-Bsymbolic-functions)
set_target_properties(ecotlb PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

function(add_preload name)
  add_product(${name} preload/preload.map
    preload/gate.c preload/libraries.c preload/memory.c preload/next.c preload/start.c
    preload/threads.c preload/watch.c ${ARGN})
  target_link_libraries(${name} PRIVATE settings ${CMAKE_DL_LIBS})
  # With this set, libc's headers would rename the very functions that we define.
  target_compile_options(${name} PRIVATE -U_FILE_OFFSET_BITS -U_TIME_BITS)
endfunction()

add_preload(ecotlb-preload preload/no_far.c)
add_preload(ecotlb-preload-far
  preload/far/heap.c preload/far/malloc.c preload/far/mappings.c preload/far/process.c
  preload/far/watch.c)
target_compile_definitions(ecotlb-preload-far PRIVATE WITH_FAR)
target_link_libraries(ecotlb-preload-far PRIVATE far-settings)
set_source_files_properties(preload/far/malloc.c PROPERTIES COMPILE_OPTIONS -fno-builtin)
set_source_files_properties(preload/libraries.c PROPERTIES
  COMPILE_OPTIONS "-O2;-foptimize-sibling-calls;-fno-sanitize=all")
