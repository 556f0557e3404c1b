set(alone OFF)
set(lib ${PROJECT_SOURCE_DIR}/lib)

add_executable(extents extents.c ${lib}/sys/call.c)
target_link_libraries(extents PRIVATE ecotlb-heap)
check(heap/extents extents)

add_executable(images images.c ${lib}/intercept/inline/code.c ${lib}/intercept/inline/image.c
  ${lib}/sys/call.c)
target_link_libraries(images PRIVATE sanitized ecotlb-vm)
check(inline/fuzz ${here}/sanitized.sh $<TARGET_FILE:images> fuzz $<TARGET_FILE:inline-mmap>)
check(inline/false-alarms ${here}/sanitized.sh ${here}/heap/false_alarms.sh $<TARGET_FILE:images>)
