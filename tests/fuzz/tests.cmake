if(NOT (TARGET hodcart::text AND TARGET hodcart::tables AND TARGET hodcart::vision AND TARGET hodcart::audio))
  return()
endif()

# Only the fuzz preset links it. Elsewhere it is there to be linted.
add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL fuzz/fuzz.cpp)
target_link_libraries(fuzz_targets PUBLIC hodcart::tables hodcart::text hodcart::vision hodcart::audio)
target_include_directories(fuzz_targets PRIVATE . ${PROJECT_SOURCE_DIR}/runtime/decoders
  ${PROJECT_SOURCE_DIR}/serialize/files/src ${PROJECT_SOURCE_DIR}/runtime/decoders/image/src)
target_link_libraries(fuzz_targets PUBLIC hodcart::ipc)
target_include_directories(fuzz_targets PRIVATE ${PROJECT_SOURCE_DIR}/runtime/ipc/src)
hodcart_compile_options(fuzz_targets)

if(HODCART_SANITIZE MATCHES fuzzer)
  add_executable(fuzz)
  target_link_libraries(fuzz PRIVATE fuzz_targets)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()
