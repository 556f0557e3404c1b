set(tests_dir ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${tests_dir}/plugins)

add_library(plain MODULE plugins/answer.c)
add_library(strict-malloc MODULE plugins/strict-malloc.c)
add_library(threaded MODULE plugins/threaded.c)
target_link_libraries(threaded PRIVATE Threads::Threads)
add_library(interposer MODULE plugins/watcher.c)
target_compile_definitions(interposer PRIVATE INTERPOSE)
add_library(patcher MODULE plugins/watcher.c)
# Like liburing, it has no start-up code.
add_library(uring-standin SHARED plugins/answer.c)
target_link_options(uring-standin PRIVATE -nostdlib)
add_library(ring-user MODULE plugins/answer.c)
target_link_libraries(ring-user PRIVATE -Wl,--no-as-needed uring-standin)

foreach(call mmap getpid vmsplice any)
  add_library(inline-${call} MODULE plugins/inline.c)
  string(REPLACE SYS_any number number SYS_${call})
  target_compile_definitions(inline-${call} PRIVATE NUMBER=${number})
  list(APPEND inline_plugins inline-${call})
endforeach()

find_library(JEMALLOC NAMES libjemalloc.so.2)
find_library(MIMALLOC NAMES libmimalloc.so.3 libmimalloc.so.2)
find_library(TCMALLOC NAMES libtcmalloc_minimal.so.4)

set(cases
  addresses.c blocks.c bypass.c defaults.c files.c history.c inline.c limits.c memory.c presence.c
  progress.c reclaimer.c reentry.c reuse.c seccomp.c)
# The compiler would drop a malloc() whose block is only freed.
set_source_files_properties(blocks.c defaults.c inline.c memory.c PROPERTIES
  COMPILE_OPTIONS -fno-builtin)
add_executable(hazards main.c helpers.c ${cases} ${PROJECT_SOURCE_DIR}/lib/intercept/symbols.c)
target_compile_definitions(hazards PRIVATE
  ECOTLB_COMMAND="$<TARGET_FILE:ecotlb-command>" TESTS_DIR="${tests_dir}"
  JEMALLOC="$<$<BOOL:${JEMALLOC}>:${JEMALLOC}>" MIMALLOC="$<$<BOOL:${MIMALLOC}>:${MIMALLOC}>"
  TCMALLOC="$<$<BOOL:${TCMALLOC}>:${TCMALLOC}>")
target_link_libraries(hazards PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(hazards PROPERTIES BUILD_RPATH "$ORIGIN/plugins")
make_bare(hazards interposer patcher plain strict-malloc threaded uring-standin ring-user
  ${inline_plugins})
add_dependencies(hazards product interposer patcher plain strict-malloc threaded ring-user
  ${inline_plugins})

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${cases})
foreach(file ${cases})
  file(STRINGS ${file} lines REGEX "^HAZARD\\(")
  foreach(line ${lines})
    string(REGEX MATCH "[a-z0-9_]+" name ${line})
    check(hazard/${name} hazards ${name})
  endforeach()
endforeach()
