add_executable(causes causes.c)
target_compile_definitions(causes PRIVATE TESTS_DIR="${CMAKE_CURRENT_BINARY_DIR}")
# As distributions build.
target_compile_options(causes PRIVATE -O2 -g -fomit-frame-pointer)
target_link_libraries(causes PRIVATE host)
