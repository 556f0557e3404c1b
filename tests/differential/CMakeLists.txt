# The hooks again, with their system calls wrapped.
get_target_property(hook_sources ecotlb-preload SOURCES)
list(TRANSFORM hook_sources PREPEND ${PROJECT_SOURCE_DIR}/lib/)
add_library(faulty-preload MODULE faults.c ${hook_sources})
target_link_libraries(faulty-preload PRIVATE ecotlb-settings-bare ecotlb-vm-bare ${CMAKE_DL_LIBS})
set_target_properties(faulty-preload PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_compile_definitions(faulty-preload PRIVATE WITH_FAR=0)
target_link_options(faulty-preload PRIVATE LINKER:--wrap=os_syscall6)
set_target_properties(faulty-preload PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(differential main.c play.c shapes.c)
set_source_files_properties(shapes.c PROPERTIES COMPILE_OPTIONS -fno-builtin)
target_compile_definitions(differential PRIVATE
  PRELOAD="$<TARGET_FILE:ecotlb-preload>" FAULTY_PRELOAD="$<TARGET_FILE:faulty-preload>"
  TESTS_DIR="${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(differential PRIVATE ecotlb-sys-bare)
make_bare(differential faulty-preload)
add_dependencies(differential ecotlb-preload faulty-preload)

set(alone OFF)
foreach(seed 1 2 3 4 5 6)
  check(differential/${seed} differential 0s ${seed})
endforeach()
check_fails(differential/planted "shrunk to [1-9] steps" differential 0s 1 planted)
