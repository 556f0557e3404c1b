add_executable(ecotlb-micro micro.c)
target_link_libraries(ecotlb-micro PRIVATE host)

add_executable(ecotlb-allocate allocate.c)
target_link_libraries(ecotlb-allocate PRIVATE host ecotlb)

add_library(harness STATIC apache.c child.c emulated.c sides.c)
target_compile_definitions(harness PUBLIC ECOTLB_COMMAND="$<TARGET_FILE:ecotlb-command>")
target_link_libraries(harness PUBLIC host PkgConfig::jansson m)
add_dependencies(harness product)

add_executable(ecotlb-demo demo.c)
target_link_libraries(ecotlb-demo PRIVATE harness)

add_executable(ecotlb-bench frees.c main.c ring.c search.c)
target_compile_definitions(ecotlb-bench PRIVATE
  ALLOCATE_COMMAND="$<TARGET_FILE:ecotlb-allocate>" MICRO_COMMAND="$<TARGET_FILE:ecotlb-micro>")
target_link_libraries(ecotlb-bench PRIVATE harness ecotlb)
add_dependencies(ecotlb-bench ecotlb-allocate ecotlb-micro)
