add_executable(ecotlb-command
  calibrate.c child.c cli.c compare.c doctor.c emulate.c main.c measure.c record.c report.c results.c
  run.c scope.c screen.c top.c)
target_link_libraries(ecotlb-command PRIVATE compare emu far-settings profile PkgConfig::curses)
set_target_properties(ecotlb-command PROPERTIES
  OUTPUT_NAME ecotlb RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(ecotlb-command ecotlb-preload ecotlb-preload-far)
file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
target_compile_definitions(ecotlb-command PRIVATE LIBRARY_FOLDER="${libraries}")
