find_package(CLI11 CONFIG REQUIRED)

# The benchmark calls these too.
add_library(hodcart_commands STATIC
  src/bench_handoff.cpp src/convert.cpp src/diff.cpp src/element_errors.cpp src/inspect.cpp
  src/inspect_data.cpp src/round_trips.cpp)
target_include_directories(hodcart_commands INTERFACE src)
target_link_libraries(hodcart_commands
  PUBLIC hodcart::files hodcart::pool
  PRIVATE hodcart::sources hodcart_fmt hodcart::libdeflate nlohmann_json::nlohmann_json)
if(TARGET hodcart::tables)
  target_link_libraries(hodcart_commands PRIVATE hodcart::tables)
  target_compile_definitions(hodcart_commands PRIVATE HODCART_HAS_TABLES)
endif()
if(TARGET hodcart::tables AND TARGET hodcart::text)
  target_sources(hodcart_commands PRIVATE src/tokenize.cpp)
  target_link_libraries(hodcart_commands PRIVATE hodcart::text)
  target_compile_definitions(hodcart_commands PUBLIC HODCART_CAN_TOKENIZE)
endif()
hodcart_compile_options(hodcart_commands)

hodcart_program(hodcart_command SOURCES src/main.cpp USES hodcart_commands CLI11::CLI11)
set_target_properties(hodcart_command PROPERTIES
  OUTPUT_NAME hodcart
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
  INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}"
  INSTALL_RPATH_USE_LINK_PATH ON)
# The link path leaves out folders inside the project, where a virtual environment may lie.
if(hodcart_torch_root)
  set_property(TARGET hodcart_command APPEND PROPERTY INSTALL_RPATH ${hodcart_torch_root}/lib)
endif()
if(TARGET hodcart::tables)
  set_property(TARGET hodcart_command APPEND PROPERTY INSTALL_RPATH $<TARGET_FILE_DIR:Arrow::arrow_shared>)
endif()
target_compile_options(hodcart_commands PRIVATE $<$<CONFIG:Release>:-O1>)  # Their time goes in the library.
set_source_files_properties(src/element_errors.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
hodcart_build_quickly(hodcart_command)
target_compile_definitions(hodcart_command PRIVATE HODCART_VERSION="${PROJECT_VERSION}")
install(TARGETS hodcart_command)
