add_executable(far-linked helpers.c linked.c regions.c relay.c stores.c torture.c)
target_link_libraries(far-linked PRIVATE ecotlb ecotlb-cpus)
check(far/interrupts env ECOTLB_DISABLE=uffd_move $<TARGET_FILE:far-linked> interrupts)
check(far-pins/interrupts far-linked interrupts)
set(alone OFF)
foreach(case contents zeros rescue read-ahead fits pins prefetch sparse many system-calls program
    refusals bad-servers slow small-blocks failing-writes failing-reads silent
    strides clean page-cache crowd idle dropped shut-down disconnect lease lease-lost
    stopped late-write late-write-full restarted exit-connected damaged
    unflushed failed-flush changed-export lease-cloned lease-fenced torture torture-faults)
  check(far/${case} far-linked ${case})
endforeach()
check(far/user-mode env ECOTLB_DISABLE=kernel_faults $<TARGET_FILE:far-linked> system-calls)
check(far/clean-untracked env ECOTLB_DISABLE=uffd_wp $<TARGET_FILE:far-linked> clean)
foreach(feature uffd_move batched_move direct_io aio)
  check(far/without-${feature} env ECOTLB_DISABLE=${feature} FAR_PAGES=4000
    $<TARGET_FILE:far-linked> torture)
endforeach()

set(sources fuse.c helpers.c holders.c process.c program.c)
add_executable(far-program ${sources})
add_executable(far-program-own-malloc ${sources} own-malloc.c)
target_link_libraries(far-program PRIVATE m ${CMAKE_DL_LIBS})
target_link_libraries(far-program-own-malloc PRIVATE m ${CMAKE_DL_LIBS})
make_bare(far-program far-program-own-malloc)
add_library(far-inline MODULE inline.c)
make_bare(far-inline)
set_target_properties(far-inline PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set_source_files_properties(process.c PROPERTIES
  COMPILE_DEFINITIONS INLINE_LIBRARY="${CMAKE_CURRENT_BINARY_DIR}/libfar-inline.so")
add_dependencies(far-program product far-program-own-malloc far-inline)

set(run ${CMAKE_CURRENT_SOURCE_DIR}/run.sh ${PROJECT_BINARY_DIR})
foreach(case blocks system-calls remaps random forks thread-ends detours drops-rights
    variables priority exit reuse replaced auto auto-high qemu-nbd last-thread capabilities chroot filter
    filter-all inline double-free)
  check(far-run/${case} ${run} file ${case})
endforeach()
check(far-run/locks env ECOTLB_DISABLE=uffd_move ${run} file locks)
foreach(case direct openat2 aio io-uring other-process fuse)
  check(far-pins/${case} ${run} file ${case})
  check(far-pins/${case}-migrated env ECOTLB_DISABLE=batched_move ${run} file ${case})
  check(far-pins/${case}-unseen env ECOTLB_DISABLE=uffd_move ${run} file ${case})
endforeach()
check(far-pins/over-budget ${run} file over-budget)
check(far-pins/fuse-unpinned env ECOTLB_DISABLE=fuse_pins ${run} file fuse)
check(far-pins/fuse-openers env ECOTLB_DISABLE=fuse_pins ${run} file fuse-openers)
foreach(case killed hung second-hung writes-hung emptied failing daemon-killed outlived both refusals
    emptied-unseen second-user other-user daemonized daemon-hung two-hung killed-and-hung damaged
    supervisor-killed keeper-killed)
  check(far-replicas/${case} ${CMAKE_CURRENT_SOURCE_DIR}/replicas.sh ${PROJECT_BINARY_DIR} ${case})
endforeach()
foreach(case random forks detours drops-rights jemalloc python exit containers)
  check(far-run/${case}-nbd ${run} 1G ${case})
endforeach()
check(far-run/detours-own-store ${run} folder detours)
check(far-run/forks-without-room env ECOTLB_DISABLE=fork_copy ${run} 1G forks)
check(far-run/outgrows ${run} 32M outgrows)
check(far-run/refusals ${run} 8M refusals)

add_executable(far_table ${PROJECT_SOURCE_DIR}/examples/far_table.c)
target_link_libraries(far_table PRIVATE ecotlb)
check(example/far_table far_table)
