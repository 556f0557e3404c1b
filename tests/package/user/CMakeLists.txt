# Another project, which gets ecotlb from the git URL in FROM, or else from an installation.
cmake_minimum_required(VERSION 3.16)
project(user C CXX)

if(FROM)
  include(FetchContent)
  FetchContent_Declare(ecotlb GIT_REPOSITORY ${FROM} GIT_TAG main)
  FetchContent_MakeAvailable(ecotlb)
else()
  find_package(ecotlb 0.1 REQUIRED)
endif()

configure_file(user.c user.cpp COPYONLY)
foreach(library ecotlb static)
  add_executable(c-${library} user.c)
  add_executable(cxx-${library} ${CMAKE_CURRENT_BINARY_DIR}/user.cpp)
  target_link_libraries(c-${library} PRIVATE ecotlb::${library})
  target_link_libraries(cxx-${library} PRIVATE ecotlb::${library})
endforeach()
