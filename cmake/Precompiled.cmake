# One precompiled header for all that is built without optimisation: the tests, the samples and,
# under a sanitizer, the libraries.
if(HODCART_PRECOMPILE)
  file(CONFIGURE OUTPUT precompiled.cpp CONTENT "")
  add_library(hodcart_precompiled OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/precompiled.cpp)
  target_link_libraries(hodcart_precompiled PRIVATE torch Boost::headers)
  hodcart_compile_options(hodcart_precompiled)
  target_compile_options(hodcart_precompiled PRIVATE -O0 -fPIC)
  target_precompile_headers(hodcart_precompiled PRIVATE
    <torch/nn/module.h> <torch/nn/modules/batchnorm.h> <torch/nn/modules/linear.h> <torch/optim.h>
    <boost/pfr/core.hpp> <boost/unordered/unordered_flat_map.hpp>
    <boost/unordered/unordered_flat_set.hpp>
    <chrono> <filesystem> <fstream> <future> <random> <ranges> <thread>)
endif()
