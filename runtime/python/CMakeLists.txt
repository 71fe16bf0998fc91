# The Python package. Its folder in the build tree, python/, can go on PYTHONPATH.
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_library(HODCART_TORCH_PYTHON torch_python HINTS ${hodcart_torch_root}/lib REQUIRED)

# pybind11 comes with PyTorch's headers, and must be that release of it.
Python3_add_library(hodcart_python MODULE WITH_SOABI
  src/convert.cpp src/datasets.cpp src/define.cpp src/examples.cpp src/files.cpp src/functions.cpp
  src/interpreter.cpp src/loader.cpp src/module.cpp src/processes.cpp src/values.cpp)
target_link_libraries(hodcart_python PRIVATE hodcart::hodcart hodcart_fmt ${HODCART_TORCH_PYTHON})
set(libraries vision tables audio text)
set(sources images tables audio text)
foreach(library source IN ZIP_LISTS libraries sources)
  if(TARGET hodcart::${library})
    string(TOUPPER ${library} switch)
    target_sources(hodcart_python PRIVATE src/${source}.cpp)
    target_link_libraries(hodcart_python PRIVATE hodcart::${library})
    target_compile_definitions(hodcart_python PRIVATE HODCART_HAS_${switch})
  endif()
endforeach()
hodcart_compile_options(hodcart_python)
# Its time goes in the library.
if(HODCART_SANITIZE)
  target_compile_options(hodcart_python PRIVATE -O0)
else()
  target_compile_options(hodcart_python PRIVATE $<$<CONFIG:Release>:-O1>)
endif()
# Other packages have their own copies of our libraries, and must not be given ours.
target_link_options(hodcart_python PRIVATE LINKER:--exclude-libs,ALL)

set(package ${PROJECT_BINARY_DIR}/python/hodcart)
set_target_properties(hodcart_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} CXX_VISIBILITY_PRESET hidden
  INSTALL_RPATH_USE_LINK_PATH ON)
# The link path leaves out folders inside the project, where a virtual environment may lie.
set_property(TARGET hodcart_python PROPERTY INSTALL_RPATH "$ORIGIN/../torch/lib" "$ORIGIN/../pyarrow")

file(STRINGS ${hodcart_torch_root}/include/torch/headeronly/version.h release REGEX "define TORCH_VERSION_M")
string(REGEX MATCHALL "[0-9]+" release "${release}")
list(JOIN release . release)
file(CONFIGURE OUTPUT ${package}/_built.py CONTENT
  "PARQUET = \"${hodcart_pyarrow_parquet}\"\nTORCH = \"${release}\"\nVERSION = \"${PROJECT_VERSION}\"\n")
file(GLOB modules CONFIGURE_DEPENDS hodcart/*.py hodcart/*.pyi hodcart/py.typed)
foreach(module IN LISTS modules)
  cmake_path(GET module FILENAME name)
  file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
endforeach()

install(TARGETS hodcart_python DESTINATION hodcart COMPONENT python EXCLUDE_FROM_ALL)
install(FILES ${package}/_built.py DESTINATION hodcart COMPONENT python EXCLUDE_FROM_ALL)
