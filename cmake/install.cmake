# Every installed file finds the others by a relative path, so the prefix can be moved.
include(CMakePackageConfigHelpers)

install(TARGETS ecotlb ecotlb-static EXPORT ecotlb INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS ecotlb-preload ecotlb-preload-far)
if(TARGET ecotlb-cores)
  install(TARGETS ecotlb-cores EXPORT ecotlb INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(FILES ${PROJECT_BINARY_DIR}/ecotlb-cores.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()
install(DIRECTORY include/ecotlb TYPE INCLUDE)
install(DIRECTORY lib/rust/ DESTINATION ${CMAKE_INSTALL_DATADIR}/ecotlb/rust PATTERN target EXCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ecotlb)
install(EXPORT ecotlb NAMESPACE ecotlb:: FILE ecotlb-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(ecotlb-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/ecotlb-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/ecotlb.pc.in ecotlb.pc @ONLY)
configure_file(cmake/ecotlb-cores.pc.in ecotlb-cores.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/ecotlb.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# Each function that a page's NAME lists gets a page that points there.
file(GLOB pages ${PROJECT_SOURCE_DIR}/man/*.3)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})
foreach(page ${pages})
  get_filename_component(file ${page} NAME)
  file(READ ${page} text)
  string(REGEX MATCH "SH NAME\n[^\\]*" names "${text}")
  string(REGEX MATCHALL "ecotlb_[a-z_]+" names "${names}")
  foreach(name ${names})
    if(NOT "${name}.3" STREQUAL file)
      file(WRITE ${PROJECT_BINARY_DIR}/man/${name}.3 ".so man3/${file}\n")
      list(APPEND pages ${PROJECT_BINARY_DIR}/man/${name}.3)
    endif()
  endforeach()
endforeach()
install(FILES ${pages} DESTINATION ${CMAKE_INSTALL_MANDIR}/man3)
install(FILES CHANGELOG.md LICENSE README.md TYPE DOC)
# The manual, with what it links to.
install(DIRECTORY docs examples include machines TYPE DOC)
foreach(file compare/experiments.c compare/figures.csv emu/costs.c emu/policy/ecotlb.c
    emu/policy/invlpgb.c emu/policy/luf.c profile/recording.h)
  get_filename_component(folder ${file} DIRECTORY)
  install(FILES lib/${file} DESTINATION ${CMAKE_INSTALL_DOCDIR}/lib/${folder})
endforeach()

if(ECOTLB_COMMAND)
  install(TARGETS ecotlb-command)
  install(TARGETS ecotlb-commands ecotlb-measure ecotlb-micro
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/ecotlb)
  install(FILES man/ecotlb.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  install(FILES tools/completion.sh RENAME ecotlb
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The ecotlb authors")
set(CPACK_PACKAGE_DESCRIPTION "An eBPF profiler for TLB shootdowns; lazy frees and far memory that
remove them from unmodified programs; and an emulator of the published schemes.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# CPack's own shlibs would warn of each library that is only preloaded or loaded, and has no version.
set(control ${PROJECT_BINARY_DIR}/debian)
file(GENERATE OUTPUT ${control}/shlibs
  CONTENT "libecotlb $<TARGET_PROPERTY:ecotlb,SOVERSION> ecotlb (>= ${PROJECT_VERSION})
libecotlb-cores 0 ecotlb (>= ${PROJECT_VERSION})\n")
file(GENERATE OUTPUT ${control}/triggers CONTENT "activate-noawait ldconfig\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${control}/shlibs ${control}/triggers)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/debian.cmake)
if(ECOTLB_NBD)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libnbd0 (>= 1.12)")
endif()
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libnuma-dev, nbdkit, qemu-system-common, memcached, apache2-bin, wrk")
include(CPack)
