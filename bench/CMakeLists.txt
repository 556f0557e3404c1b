add_executable(ecotlb-micro micro.c)
target_link_libraries(ecotlb-micro PRIVATE host)

add_executable(ecotlb-allocate allocate.c)
target_link_libraries(ecotlb-allocate PRIVATE host ecotlb)

add_executable(ecotlb-pass pass.c)
target_link_libraries(ecotlb-pass PRIVATE host ${CMAKE_DL_LIBS})

add_executable(ecotlb-rcu rcu.c)
target_link_libraries(ecotlb-rcu PRIVATE host ecotlb PkgConfig::urcu)

add_executable(ecotlb-strain strain.c)
target_link_libraries(ecotlb-strain PRIVATE host)

add_library(harness STATIC apache.c cache_client.c child.c emulated.c memcached.c sides.c)
target_compile_definitions(harness PRIVATE BUILT_COMMAND="$<TARGET_FILE:ecotlb-command>")
target_link_libraries(harness PUBLIC host PkgConfig::jansson m)
add_dependencies(harness ecotlb-command)

add_executable(ecotlb-measure measure.c)
target_link_libraries(ecotlb-measure PRIVATE harness)
add_dependencies(ecotlb-measure ecotlb-micro)
set_target_properties(ecotlb-measure ecotlb-micro PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(ecotlb-demo demo.c)
target_link_libraries(ecotlb-demo PRIVATE harness)

add_executable(ecotlb-bench
  costs.c frees.c graph.c limited.c main.c paging.c profiler.c ring.c search.c simulated.c
  tlb.c)
target_link_libraries(ecotlb-bench PRIVATE harness ecotlb profile)
add_dependencies(ecotlb-bench product)
foreach(program allocate micro pass rcu strain)
  string(TOUPPER ${program} name)
  target_compile_definitions(ecotlb-bench PRIVATE ${name}_COMMAND="$<TARGET_FILE:ecotlb-${program}>")
  add_dependencies(ecotlb-bench ecotlb-${program})
endforeach()
