# AddressSanitizer has hooks of its own on mmap() and malloc(), so it cannot share a process with a
# preload library. Those, and the programs that run under them, are "bare": they get only the checks
# for undefined behaviour, as traps, which need no runtime.
function(make_bare)
  set_target_properties(${ARGN} PROPERTIES ECOTLB_BARE ON)
endfunction()

if(ECOTLB_SANITIZE)
  set(bare $<BOOL:$<TARGET_PROPERTY:ECOTLB_BARE>>)
  add_compile_options(-fsanitize=undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
    $<IF:${bare},-fsanitize-undefined-trap-on-error,-fsanitize=address>)
  add_link_options($<$<NOT:${bare}>:-fsanitize=address,undefined>)
endif()
