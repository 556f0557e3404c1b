add_executable(ecotlb-command calibrate.c cli.c emulate.c main.c run.c)
target_link_libraries(ecotlb-command PRIVATE emu profile settings)
set_target_properties(ecotlb-command PROPERTIES
  OUTPUT_NAME ecotlb RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(ecotlb-command ecotlb-preload)
