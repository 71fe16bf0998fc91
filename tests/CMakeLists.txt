find_package(Catch2 3 CONFIG REQUIRED)

add_custom_target(hodcart_tests)

# One Catch2 program. Each of its files is one CTest test, since starting libtorch takes longer than
# most cases do.
function(hodcart_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "FILES;USES;SUPPORT")
  list(TRANSFORM test_FILES REPLACE "(.+)" "${name}/\\1_test.cpp" OUTPUT_VARIABLE sources)
  hodcart_program(${name}_tests SOURCES ${sources} ${test_SUPPORT}
    USES ${test_USES} Catch2::Catch2WithMain)
  target_include_directories(${name}_tests PRIVATE .)
  if(HODCART_SANITIZE)
    target_compile_definitions(${name}_tests PRIVATE HODCART_SANITIZED)
  endif()
  hodcart_build_quickly(${name}_tests)
  add_dependencies(hodcart_tests ${name}_tests)
  foreach(file IN LISTS test_FILES)
    add_test(NAME ${name}.${file} COMMAND ${name}_tests --filenames-as-tags "[#${file}_test]")
    set_tests_properties(${name}.${file} PROPERTIES LABELS ${name})
  endforeach()
endfunction()

# A sanitizer runs only where it can find something. ThreadSanitizer needs threads, AddressSanitizer
# leaves it the tests that are about nothing else, and neither is of use for arithmetic.
if(HODCART_SANITIZE STREQUAL "thread")
  hodcart_test(handoff FILES shared_containers USES hodcart::handoff)
  hodcart_test(files FILES bulk USES hodcart::files)
else()
  hodcart_test(handoff FILES message tensors value shared_containers USES hodcart::handoff)
  hodcart_test(files FILES bulk round_trip damage saving replacing changes views libtorch module run
    USES hodcart::files)
  hodcart_test(sources FILES token_files packed USES hodcart::sources)
  hodcart_test(faults FILES memory SUPPORT faults/scarce_memory.cpp USES hodcart::hodcart)
endif()
hodcart_test(pool FILES jobs scheduling futures composing errors ending libtorch cancel channel cpus
  USES hodcart::pool)
set(loader_files fields failures datasets composing changes from_torch device)
if(NOT HODCART_SANITIZE MATCHES address)
  list(APPEND loader_files epochs)
  hodcart_test(trace FILES trace USES hodcart::loader nlohmann_json::nlohmann_json)
endif()
if(NOT HODCART_SANITIZE)
  list(APPEND loader_files order ranks mix dealt)
  hodcart_test(porting FILES shared threads USES hodcart::hodcart)
endif()
hodcart_test(loader FILES ${loader_files} SUPPORT loader/fake_device.cpp USES hodcart::loader)
if(TARGET hodcart::asio)
  hodcart_test(asio FILES async USES hodcart::asio)
  target_compile_options(asio_tests PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)  # Asio's own fences.
endif()

if(NOT HODCART_SANITIZE)  # A process that exits with live pools leaks by design.
  hodcart_program(exiting SOURCES faults/exiting.cpp USES hodcart::loader)
  target_include_directories(exiting PRIVATE .)
  hodcart_build_quickly(exiting)
  add_dependencies(hodcart_tests exiting)
  add_test(NAME faults.exit COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:exiting>
    -P ${CMAKE_CURRENT_SOURCE_DIR}/faults/exits.cmake)

  hodcart_program(binding SOURCES pool/binding.cpp USES hodcart::pool)
  hodcart_build_quickly(binding)
  add_dependencies(hodcart_tests binding)
  foreach(setting IN ITEMS OMP_PROC_BIND=close OMP_PLACES=threads KMP_AFFINITY=granularity=fine,compact)
    string(REGEX MATCH "^[A-Z_]+" variable ${setting})
    add_test(NAME pool.${variable} COMMAND binding)
    set_tests_properties(pool.${variable} PROPERTIES ENVIRONMENT ${setting} SKIP_RETURN_CODE 4)
  endforeach()
endif()

hodcart_program(stress SOURCES stress/stress.cpp USES hodcart::loader)
target_include_directories(stress PRIVATE .)
hodcart_build_quickly(stress)
add_dependencies(hodcart_tests stress)
add_test(NAME stress COMMAND stress 1 5)

include(fuzz/tests.cmake)
include(python/tests.cmake)
if(NOT HODCART_SANITIZE)
  hodcart_test(gpu FILES handoff loader files USES hodcart::hodcart)
  set_tests_properties(gpu.handoff gpu.loader gpu.files PROPERTIES SKIP_RETURN_CODE 4)
  include(misuse/tests.cmake)
  include(package/tests.cmake)
  if(TARGET hodcart::vision AND TARGET hodcart::asio AND Python3_FOUND)
    hodcart_test(compat FILES api stored USES hodcart::hodcart hodcart::vision hodcart::asio)
    include(docs/tests.cmake)
  endif()
endif()
