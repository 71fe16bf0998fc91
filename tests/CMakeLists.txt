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
  target_compile_options(${name}_tests PRIVATE -O0)
  add_dependencies(hodcart_tests ${name}_tests)
  foreach(file IN LISTS test_FILES)
    add_test(NAME ${name}.${file} COMMAND ${name}_tests --filenames-as-tags "[#${file}_test]")
    set_tests_properties(${name}.${file} PROPERTIES LABELS ${name})
  endforeach()
endfunction()

hodcart_test(handoff FILES message tensors value shared_containers USES hodcart::handoff)
hodcart_test(pool FILES jobs lone_jobs futures errors libtorch cancel USES hodcart::pool)
hodcart_test(loader FILES order epochs fields failures datasets device
  SUPPORT loader/fake_device.cpp USES hodcart::loader)
if(HODCART_SANITIZE STREQUAL "thread")  # Only these start threads.
  hodcart_test(files FILES bulk USES hodcart::files)
else()
  hodcart_test(files FILES bulk round_trip damage saving libtorch USES hodcart::files)
endif()
if(NOT HODCART_SANITIZE MATCHES address)  # These are about threads, and slow to build.
  hodcart_test(porting FILES shared threads USES hodcart::hodcart)
  hodcart_test(trace FILES trace USES hodcart::loader nlohmann_json::nlohmann_json)
endif()
if(TARGET hodcart::asio)
  hodcart_test(asio FILES async USES hodcart::asio)
  target_compile_options(asio_tests PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)  # Asio's own fences.
endif()

if(NOT HODCART_SANITIZE STREQUAL "thread")
  hodcart_test(faults FILES memory SUPPORT faults/scarce_memory.cpp USES hodcart::hodcart)
endif()
if(NOT HODCART_SANITIZE)  # A process that exits with live pools leaks by design.
  hodcart_program(exiting SOURCES faults/exiting.cpp USES hodcart::loader)
  target_include_directories(exiting PRIVATE .)
  add_dependencies(hodcart_tests exiting)
  foreach(how IN ITEMS return from_main from_job from_callback)
    add_test(NAME faults.exit_${how} COMMAND exiting ${how})
    set_tests_properties(faults.exit_${how} PROPERTIES LABELS faults TIMEOUT 60)
  endforeach()
endif()

hodcart_program(stress SOURCES stress/stress.cpp USES hodcart::loader)
target_include_directories(stress PRIVATE .)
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
    hodcart_test(compat FILES api USES hodcart::hodcart hodcart::vision hodcart::asio)
    include(docs/tests.cmake)
  endif()
endif()
