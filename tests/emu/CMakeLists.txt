add_library(scenario-list OBJECT scenarios.c)
add_executable(scenarios $<TARGET_OBJECTS:scenario-list>)
target_link_libraries(scenarios PRIVATE ecotlb-emu ecotlb-host)

set(core_counts 2 8)
if(ECOTLB_SANITIZE)
  set(core_counts 3)
endif()
foreach(engine mprotect uffd sim)
  check(emu/scenarios-${engine} scenarios all ${engine})
  foreach(cores ${core_counts})
    check(emu/all-${engine}-${cores}
      ${CMAKE_CURRENT_SOURCE_DIR}/all.sh $<TARGET_FILE:ecotlb-command> ${engine} ${cores})
  endforeach()
endforeach()

foreach(name emu_scheme emu_workload)
  add_executable(${name} ${PROJECT_SOURCE_DIR}/examples/${name}.c)
  target_link_libraries(${name} PRIVATE ecotlb)
  check(example/${name} ${name})
endforeach()

add_executable(nodes nodes.c)
target_link_libraries(nodes PRIVATE ecotlb-emu ecotlb-host)
check(emu/nodes nodes)

add_executable(emu-model model.c)
target_link_libraries(emu-model PRIVATE ecotlb-emu ecotlb-host)
check(emu/model emu-model)

add_executable(emu-kernel kernel.c)
target_link_libraries(emu-kernel PRIVATE ecotlb-compare ecotlb-profile)
check(emu/kernel emu-kernel)

add_executable(emu-bound bound.c)
target_link_libraries(emu-bound PRIVATE ecotlb-compare)
check(emu/bound emu-bound)

check(emu/files ${CMAKE_CURRENT_SOURCE_DIR}/files.sh $<TARGET_FILE:ecotlb-command>)
set_tests_properties(emu/bound emu/files PROPERTIES RUN_SERIAL OFF)

if(ECOTLB_SANITIZE) # planted mistakes need no checking, and the fuzzer has them in any build
  return()
endif()

# The oracle must catch each mistake, planted in the product's own source.
function(plant scenario file right wrong)
  plant_in_source(planted-${scenario}.c ${file} "${right}" "${wrong}")
  add_executable(planted-${scenario}
    $<TARGET_OBJECTS:scenario-list> ${CMAKE_CURRENT_BINARY_DIR}/planted-${scenario}.c)
  target_compile_options(planted-${scenario} PRIVATE -w)
  target_link_libraries(planted-${scenario} PRIVATE ecotlb-emu ecotlb-host)
  check_fails(emu/planted-${scenario} " [1-9][0-9]* violations" planted-${scenario} ${scenario} mprotect)
endfunction()

plant(last-sweep ring/ring.c "rest = word & ~(uint64_t)cores" "rest = word >> 32 << 32")
plant(version-gap ring/ring.c "state->version != mine + 1 ||" "")
plant(recheck emu/swap.c "if (!(old & PTE_ACCESSED))" "if (true)")
plant(gap-of-one emu/policy/abis.c "SAFE_GAP 2" "SAFE_GAP 1")
plant(lazy-move emu/pages.c "hooks_of(core)->flush_moved(core);" ";")
plant(inverse-eviction emu/policy/attc.c "invalidate_pointer(core, place)" "")

# The readers again, under the sanitizers; the rest is linked as it is.
set(readers compare/csv_table.c compare/figures.c compare/machines.c sys/input.c util/string_table.c)
list(TRANSFORM readers PREPEND ${PROJECT_SOURCE_DIR}/lib/)
set(alone OFF)
add_executable(machine-fuzz fuzz.c ${readers})
target_link_libraries(machine-fuzz PRIVATE sanitized ecotlb-compare)
check(machine-fuzz ${here}/sanitized.sh $<TARGET_FILE:machine-fuzz> 3000 1
  ${here}/data/machine-1.json ${PROJECT_SOURCE_DIR}/machines/commodity-16.json
  ${PROJECT_SOURCE_DIR}/lib/compare/figures.csv)
