find_package(CLI11 CONFIG REQUIRED)

hodcart_program(hodcart_command
  SOURCES src/convert.cpp src/diff.cpp src/inspect.cpp src/main.cpp
  USES hodcart::files CLI11::CLI11 fmt::fmt-header-only hodcart::libdeflate nlohmann_json::nlohmann_json)
set_target_properties(hodcart_command PROPERTIES
  OUTPUT_NAME hodcart
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
  INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}"
  INSTALL_RPATH_USE_LINK_PATH ON)
target_compile_options(hodcart_command PRIVATE $<$<CONFIG:Release>:-O1>)  # Its time goes in the library.
target_compile_definitions(hodcart_command PRIVATE HODCART_VERSION="${PROJECT_VERSION}")
install(TARGETS hodcart_command)
