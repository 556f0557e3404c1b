add_library(ecotlb-harness STATIC apache.c cache_client.c child.c emulated.c memcached.c sides.c)
target_link_libraries(ecotlb-harness PUBLIC ecotlb-host PkgConfig::jansson m)

# These two are installed, for `ecotlb compare`.
add_executable(ecotlb-micro micro.c)
make_bare(ecotlb-micro)
target_link_libraries(ecotlb-micro PRIVATE ecotlb-host-bare)
add_executable(ecotlb-measure measure.c)
target_link_libraries(ecotlb-measure PRIVATE ecotlb-harness ecotlb-far)
add_dependencies(ecotlb-measure ecotlb-micro)
set_target_properties(ecotlb-measure ecotlb-micro PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

function(add_driver name)
  add_executable(${name} EXCLUDE_FROM_ALL ${ARGN})
  target_compile_definitions(${name} PRIVATE BUILT_COMMAND="$<TARGET_FILE:ecotlb-command>")
  target_link_libraries(${name} PRIVATE ecotlb-harness)
  add_dependencies(${name} product)
endfunction()

add_driver(ecotlb-demo demo.c)

if(NOT ECOTLB_TESTS OR ECOTLB_SANITIZE)
  return()
endif()

add_driver(ecotlb-bench
  costs.c frees.c graph.c limited.c main.c paging.c profiler.c ring.c search.c simulated.c tlb.c)
set_target_properties(ecotlb-bench PROPERTIES EXCLUDE_FROM_ALL OFF)
target_link_libraries(ecotlb-bench PRIVATE ecotlb ecotlb-emu ecotlb-profile)
target_compile_definitions(ecotlb-bench PRIVATE MICRO_COMMAND="$<TARGET_FILE:ecotlb-micro>")

function(add_subject program)
  string(TOUPPER ${program} name)
  add_executable(ecotlb-${program} ${program}.c)
  target_link_libraries(ecotlb-${program} PRIVATE ecotlb-host ${ARGN})
  target_compile_definitions(ecotlb-bench PRIVATE ${name}_COMMAND="$<TARGET_FILE:ecotlb-${program}>")
  add_dependencies(ecotlb-bench ecotlb-${program})
endfunction()

add_subject(allocate ecotlb)
add_subject(pass ${CMAKE_DL_LIBS})
add_subject(rcu ecotlb PkgConfig::urcu)
add_subject(strain)
