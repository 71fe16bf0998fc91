# Finds libtorch, for this build and for users of the installed package. It is the target `torch`.

# The folder of a package of the Python on PATH, or nothing.
function(hodcart_python_package folder package)
  if(SKBUILD)
    set(HODCART_PYTHON ${Python3_EXECUTABLE})
  endif()
  find_program(HODCART_PYTHON NAMES python3 python)
  set(found "")
  # pip's isolated builds hide the environment's packages through PYTHONPATH, which -E ignores.
  foreach(flag IN ITEMS -B -E)
    if(NOT found)
      execute_process(
        COMMAND ${HODCART_PYTHON} ${flag} -c
          "import importlib.util as u; print(u.find_spec('${package}').submodule_search_locations[0])"
        OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    endif()
  endforeach()
  set(${folder} "${found}" PARENT_SCOPE)
endfunction()

function(hodcart_import_cuda_libtorch root)
  add_library(torch INTERFACE IMPORTED GLOBAL)
  target_include_directories(torch INTERFACE ${root}/include ${root}/include/torch/csrc/api/include)
  # Nothing calls libtorch.so, but it loads the library that registers CUDA's kernels.
  target_link_libraries(torch INTERFACE
    "-Wl,--push-state,--no-as-needed,${root}/lib/libtorch.so,--pop-state"
    ${root}/lib/libtorch_cpu.so ${root}/lib/libc10.so)
endfunction()

if(NOT TARGET torch)
  hodcart_python_package(hodcart_torch_wheel torch)
  find_path(Torch_DIR TorchConfig.cmake
    HINTS ${Torch_ROOT} ENV Torch_ROOT ENV Torch_DIR ${CMAKE_PREFIX_PATH} ENV CMAKE_PREFIX_PATH
    PATHS ${hodcart_torch_wheel} PATH_SUFFIXES share/cmake/Torch Torch)
  get_filename_component(hodcart_torch_root "${Torch_DIR}/../../.." ABSOLUTE)
  find_program(HODCART_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
  # The CMake file of a CUDA build demands CUDA's compiler, which hodcart does not need. A project
  # that has one gets that file all the same, since it may want to compile kernels.
  if(EXISTS ${hodcart_torch_root}/lib/libtorch_cuda.so
      AND (CMAKE_PROJECT_NAME STREQUAL hodcart OR NOT HODCART_NVCC))
    hodcart_import_cuda_libtorch(${hodcart_torch_root})
  else()
    find_package(Torch REQUIRED GLOBAL)
  endif()
  # The linker may find the system's older NCCL, where a running program finds the wheel's own.
  if(EXISTS ${hodcart_torch_root}/lib/libtorch_cuda.so)
    target_link_options(torch INTERFACE LINKER:--allow-shlib-undefined)
  endif()
endif()
