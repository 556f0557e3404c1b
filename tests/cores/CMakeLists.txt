add_executable(cores-cases children.c main.c memory.c scenes.c threads.c)
target_compile_options(cores-cases PRIVATE -g)
target_link_libraries(cores-cases PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
add_library(cores-early MODULE early.c)
add_library(cores-nowait MODULE ${PROJECT_SOURCE_DIR}/examples/emu_policy.c)
set_target_properties(cores-early cores-nowait PROPERTIES
  C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
make_bare(cores-cases cores-early cores-nowait)
