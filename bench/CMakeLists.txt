function(add_driver name)
  add_executable(${name} emulated_field.c ${ARGN})
  target_compile_definitions(${name} PRIVATE BUILT_COMMAND="$<TARGET_FILE:ecotlb-command>"
    SCRIPTS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/scripts")
  target_link_libraries(${name} PRIVATE ecotlb-harness)
  add_dependencies(${name} product)
endfunction()

add_driver(ecotlb-demo demo.c)

if(NOT ECOTLB_TESTS OR ECOTLB_SANITIZE)
  return()
endif()

add_driver(ecotlb-bench
  apache.c costs.c emulated.c emulated_programs.c frees.c graph.c job.c limited.c
  main.c memcached.c paging.c peers.c
  print.c profiler.c programs.c replay.c ring.c search.c setup.c simulated.c startup.c patterns.c
  tlb.c verdict.c)
target_link_libraries(ecotlb-bench PRIVATE ecotlb ecotlb-emu ecotlb-far-settings ecotlb-profile)
target_compile_definitions(ecotlb-bench PRIVATE MICRO_COMMAND="$<TARGET_FILE:ecotlb-micro>")

add_library(ecotlb-linger MODULE linger.c)
set_target_properties(ecotlb-linger PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(ecotlb-bench ecotlb-linger)

# They are only preloaded, so the build does not need them.
find_library(BENCH_JEMALLOC libjemalloc.so.2)
find_library(BENCH_MIMALLOC NAMES libmimalloc.so.3 libmimalloc.so.2)
find_library(BENCH_TCMALLOC libtcmalloc_minimal.so.4)
target_compile_definitions(ecotlb-bench PRIVATE
  LIBJEMALLOC="${BENCH_JEMALLOC}" LIBMIMALLOC="${BENCH_MIMALLOC}" LIBTCMALLOC="${BENCH_TCMALLOC}"
  LINGER_LIBRARY="$<TARGET_FILE:ecotlb-linger>")

function(add_workload program)
  string(TOUPPER ${program} name)
  file(GLOB source ${program}.c ${program}.cpp)
  add_executable(ecotlb-${program} ${source})
  target_link_libraries(ecotlb-${program} PRIVATE ecotlb-host ${ARGN})
  target_compile_definitions(ecotlb-bench PRIVATE ${name}_COMMAND="$<TARGET_FILE:ecotlb-${program}>")
  add_dependencies(ecotlb-bench ecotlb-${program})
endfunction()

add_workload(allocate ecotlb ${CMAKE_DL_LIBS})
add_workload(huge)
add_workload(large)
add_workload(pass ${CMAKE_DL_LIBS})
add_workload(pmr ecotlb)
add_workload(rcu ecotlb PkgConfig::urcu)
add_workload(shape)
add_workload(small)
add_workload(spawn)
add_workload(stress)
