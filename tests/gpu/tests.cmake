hodcart_test(gpu FILES handoff loader files USES hodcart::hodcart)
set_tests_properties(gpu.handoff gpu.loader gpu.files PROPERTIES SKIP_RETURN_CODE 4)
if(TARGET scaling)
  add_custom_target(gpu_programs DEPENDS gpu_tests scaling)
  add_dependencies(hodcart_tests scaling)
  add_test(NAME gpu.scaling COMMAND scaling ${CMAKE_CURRENT_BINARY_DIR}/scaling-data --rehearse)
endif()

# The device paths on a simulated CUDA runtime. They build everywhere, so that they are linted, and
# run where libtorch is a build for CUDA 13.
add_library(simulated_cuda SHARED gpu/simulated_cuda.cpp)
hodcart_compile_options(simulated_cuda)
# libtorch looks for the driver by this name, and then finds it loaded.
set_target_properties(simulated_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/simulated)
hodcart_program(simulated_tests SOURCES gpu/simulated_test.cpp
  USES simulated_cuda hodcart::hodcart test_runner)
target_include_directories(simulated_tests PRIVATE .)
hodcart_build_quickly(simulated_tests)
set(cuda_library ${hodcart_torch_root}/lib/libc10_cuda.so)
if(EXISTS ${cuda_library})
  file(STRINGS ${cuda_library} needs_cuda_13 REGEX "^libcudart\\.so\\.13$" LIMIT_COUNT 1)
endif()
if(needs_cuda_13)
  add_dependencies(hodcart_tests simulated_tests)
  # A context lasts as long as its process, so each case has its own.
  foreach(case IN ITEMS bed loader pinning sparse copy job idle save load run)
    add_test(NAME simulated.${case} COMMAND simulated_tests "[${case}]")
    set_tests_properties(simulated.${case} PROPERTIES LABELS simulated)
  endforeach()
else()
  set_target_properties(simulated_cuda simulated_tests PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
