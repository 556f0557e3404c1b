# Every subcommand but `run`; module.h says why.
add_library(ecotlb-commands MODULE
  calibrate.c child.c cli.c compare.c doctor.c emulate.c emulate_program.c findings.c input.c
  measure.c output.c parts.c predict.c report.c results.c ${PROJECT_SOURCE_DIR}/lib/cores/launch.c)
target_sources(ecotlb-commands PRIVATE
  try.c try/ranking.c try/side.c try/speedup.c try/survey.c try/trial.c)
target_link_libraries(ecotlb-commands PRIVATE ecotlb-compare ecotlb-far-settings ecotlb-profile)
if(ECOTLB_PROFILER)
  target_sources(ecotlb-commands PRIVATE record.c scope.c screen.c top.c)
  target_link_libraries(ecotlb-commands PRIVATE PkgConfig::curses)
else()
  target_sources(ecotlb-commands PRIVATE no_profiler.c)
endif()
set_target_properties(ecotlb-commands PROPERTIES PREFIX "")
# Its calls must not go to a libecotlb that is preloaded. A sanitizer's runtime is the command's.
target_link_options(ecotlb-commands PRIVATE
  LINKER:-Bsymbolic-functions $<$<NOT:$<BOOL:${ECOTLB_SANITIZE}>>:LINKER:-z,defs>)

set(module_copy ${CMAKE_CURRENT_BINARY_DIR}/ecotlb-commands.stripped)
add_custom_command(
  OUTPUT ${module_copy}
  COMMAND ${CMAKE_OBJCOPY} --strip-all $<TARGET_FILE:ecotlb-commands> ${module_copy}
  DEPENDS ecotlb-commands VERBATIM)
set_source_files_properties(module.c PROPERTIES OBJECT_DEPENDS ${module_copy}
  COMPILE_DEFINITIONS "MODULE_NAME=\"ecotlb-commands.so\";MODULE_COPY=\"${module_copy}\"")

add_executable(ecotlb-command
  child.c cli.c main.c module.c run.c
  replicas/connect.c replicas/daemon.c replicas/replicas.c replicas/supervisor.c
  ${PROJECT_SOURCE_DIR}/lib/sys/call.c ${PROJECT_SOURCE_DIR}/lib/sys/spawn.c ${module_copy})
target_link_libraries(ecotlb-command PRIVATE ecotlb-far-settings ${CMAKE_DL_LIBS})
set_target_properties(ecotlb-command PROPERTIES
  OUTPUT_NAME ecotlb RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(ecotlb-command ecotlb-preload ecotlb-preload-far)
if(TARGET ecotlb-cores)
  add_dependencies(ecotlb-command ecotlb-cores)
endif()

file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(cli.c PROPERTIES COMPILE_DEFINITIONS LIBRARY_FOLDER="${libraries}")

add_subdirectory(measure)
