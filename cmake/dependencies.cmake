find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

# Makes PkgConfig::`name`, or says how to get the module, and which option does without it.
function(need name module package)
  pkg_check_modules(${name} QUIET IMPORTED_TARGET ${module})
  if(NOT ${name}_FOUND)
    list(TRANSFORM ARGN REPLACE "(.+)" ", or leave that part out with -D\\1=OFF")
    message(FATAL_ERROR "ecotlb needs ${module}: install ${package} (Debian's name)${ARGN}")
  endif()
endfunction()

# The oldest headers that build. At run time, each feature of the kernel is probed.
function(need_headers what header condition)
  string(MAKE_C_IDENTIFIER "ECOTLB_HAS_${what}" found)
  check_c_source_compiles("#include <${header}>
    #if !(${condition})
    #error
    #endif
    int main(void) { return 0; }" ${found})
  if(NOT ${found})
    unset(${found} CACHE)
    message(FATAL_ERROR "ecotlb needs the headers of ${what} or later")
  endif()
endfunction()

include(CheckCSourceCompiles)
need_headers("glibc 2.34" features.h "__GLIBC__ * 100 + __GLIBC_MINOR__ >= 234")
need_headers("Linux 5.14" linux/version.h "LINUX_VERSION_CODE >= KERNEL_VERSION(5, 14, 0)")

need(numa numa libnuma-dev)
# Only the headers of these two: one is inlined, and the other loaded when it is asked for.
need(xxhash libxxhash>=0.8 libxxhash-dev)
if(ECOTLB_NBD)
  need(nbd libnbd>=1.12 libnbd-dev ECOTLB_NBD)
endif()

if(ECOTLB_COMMAND)
  need(jansson jansson libjansson-dev ECOTLB_COMMAND)
  need(zlib zlib zlib1g-dev ECOTLB_COMMAND)
  find_library(CSV_LIBRARY csv) # it has no pkg-config file
  if(NOT CSV_LIBRARY)
    message(FATAL_ERROR "ecotlb needs libcsv: install libcsv-dev (Debian's name), "
      "or leave that part out with -DECOTLB_COMMAND=OFF")
  endif()
endif()
if(ECOTLB_COMMAND AND ECOTLB_PROFILER)
  need(bpf libbpf libbpf-dev ECOTLB_PROFILER)
  need(curses ncursesw libncurses-dev ECOTLB_PROFILER)
  need(microhttpd libmicrohttpd>=0.9.71 libmicrohttpd-dev ECOTLB_PROFILER)
  need(dw libdw libdw-dev ECOTLB_PROFILER)
endif()
if(ECOTLB_TESTS)
  need(urcu liburcu-memb liburcu-dev ECOTLB_TESTS)
  need(jemalloc jemalloc libjemalloc-dev ECOTLB_TESTS)
endif()
