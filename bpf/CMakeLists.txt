find_program(BPF_CLANG clang)

# Ubuntu's bpftool on the path is a wrapper that wants the tools of the running kernel.
file(GLOB kernel_tools /usr/lib/linux-tools/*)
find_program(BPFTOOL bpftool HINTS ${kernel_tools} PATHS /usr/sbin /sbin)

if(NOT BPF_CLANG OR NOT BPFTOOL)
  message(FATAL_ERROR "The eBPF programs need clang and bpftool; or leave them out with -DECOTLB_PROFILER=OFF")
endif()

set(includes ${bpf_INCLUDE_DIRS} /usr/include/${CMAKE_LIBRARY_ARCHITECTURE})
list(TRANSFORM includes PREPEND -I)

set(skeletons)
file(GLOB headers *.h)
foreach(name calibrate profile)
  # bpftool's linker drops the DWARF and keeps the BTF.
  add_custom_command(
    OUTPUT ${name}.skel.h
    COMMAND ${BPF_CLANG} -target bpf -mcpu=v3 -O2 -g -Wall $<$<BOOL:${ECOTLB_WERROR}>:-Werror>
            ${includes} -c ${CMAKE_CURRENT_SOURCE_DIR}/${name}.bpf.c -o ${name}.full.o
    COMMAND ${BPFTOOL} gen object ${name}.bpf.o ${name}.full.o
    COMMAND ${BPFTOOL} gen skeleton ${name}.bpf.o name ${name}_bpf > ${name}.skel.h
    DEPENDS ${name}.bpf.c ${headers}
    COMMAND_EXPAND_LISTS VERBATIM)
  list(APPEND skeletons ${name}.skel.h)
endforeach()
add_custom_target(skeletons DEPENDS ${skeletons})
