add_executable(far-linked helpers.c linked.c regions.c relay.c stores.c)
target_link_libraries(far-linked PRIVATE ecotlb ecotlb-cpus)
check(far/interrupts far-linked interrupts)
set(alone OFF)
foreach(case contents zeros rescue read-ahead fits pins prefetch sparse many system-calls program
    refusals bad-servers slow small-blocks failing-writes failing-reads silent
    stopped late-write restarted damaged torture torture-faults)
  check(far/${case} far-linked ${case})
endforeach()
check(far/user-mode env ECOTLB_DISABLE=kernel_faults $<TARGET_FILE:far-linked> system-calls)

add_executable(far-program helpers.c program.c)
add_executable(far-program-own-malloc helpers.c program.c own-malloc.c)
target_link_libraries(far-program PRIVATE ${CMAKE_DL_LIBS})
target_link_libraries(far-program-own-malloc PRIVATE ${CMAKE_DL_LIBS})
make_bare(far-program far-program-own-malloc)
add_dependencies(far-program product far-program-own-malloc)

set(run ${CMAKE_CURRENT_SOURCE_DIR}/run.sh ${PROJECT_BINARY_DIR})
foreach(case blocks system-calls remaps random forks locks thread-ends detours drops-rights
    variables)
  check(far-run/${case} ${run} file ${case})
endforeach()
foreach(case random forks detours drops-rights jemalloc python)
  check(far-run/${case}-nbd ${run} 1G ${case})
endforeach()
check(far-run/detours-own-store ${run} folder detours)
check(far-run/forks-without-room env ECOTLB_DISABLE=fork_copy ${run} 1G forks)
check(far-run/outgrows ${run} 32M outgrows)
check(far-run/refusals ${run} 8M refusals)

add_executable(far_table ${PROJECT_SOURCE_DIR}/examples/far_table.c)
target_link_libraries(far_table PRIVATE ecotlb)
check(example/far_table far_table)
