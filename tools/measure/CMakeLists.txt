# The measured rows of `ecotlb compare`. The benchmarks use the same harness.
add_library(ecotlb-harness STATIC apache.c cache_client.c group.c child.c memcached.c sides.c)
target_include_directories(ecotlb-harness INTERFACE ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(ecotlb-harness PUBLIC ecotlb-host PkgConfig::jansson m)

add_executable(ecotlb-micro micro.c)
make_bare(ecotlb-micro)
target_link_libraries(ecotlb-micro PRIVATE ecotlb-host-bare)
add_executable(ecotlb-measure main.c)
target_link_libraries(ecotlb-measure PRIVATE ecotlb-harness ecotlb-far)
add_dependencies(ecotlb-measure ecotlb-micro)
set_target_properties(ecotlb-measure ecotlb-micro PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
