foreach(program causes follow)
  add_executable(${program} ${program}.c)
  target_compile_definitions(${program} PRIVATE TESTS_DIR="${CMAKE_CURRENT_BINARY_DIR}")
  # As distributions build.
  target_compile_options(${program} PRIVATE -O2 -g -fomit-frame-pointer)
  target_link_libraries(${program} PRIVATE ecotlb-host-bare)
  make_bare(${program})
endforeach()

add_executable(probes probes.c)
target_link_libraries(probes PRIVATE ecotlb-profile)
check(calibrate-probes probes)

if(ECOTLB_SANITIZE) # the fuzzer has them in any build
  return()
endif()
set(alone OFF)

get_target_property(report_sources ecotlb-report SOURCES)
list(APPEND report_sources render/document.c sys/cpus.c util/vec.c sys/input.c util/shell.c
  util/string_table.c compare/lifetimes.c compare/outcomes.c compare/predict.c compare/script.c
  compare/slices.c)
list(TRANSFORM report_sources PREPEND ${PROJECT_SOURCE_DIR}/lib/)
add_library(sanitized-report STATIC ${report_sources})
target_link_libraries(sanitized-report PUBLIC sanitized ecotlb-compare)
set_target_properties(sanitized-report PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
add_executable(fuzz fuzz.c)
target_link_libraries(fuzz PRIVATE sanitized-report)
check(report-fuzz ${here}/sanitized.sh $<TARGET_FILE:fuzz> ${here}/data/recording-1.data)
check(report-fuzz-2 ${here}/sanitized.sh $<TARGET_FILE:fuzz> ${here}/data/recording-2.data 500)
check(report-fuzz-3 ${here}/sanitized.sh $<TARGET_FILE:fuzz> ${here}/data/recording-3.data 300)
check(predict-fuzz ${here}/sanitized.sh $<TARGET_FILE:fuzz> ${here}/data/recording-2-replay.data 300)
