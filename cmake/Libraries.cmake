# Warnings and sanitizers for one of the project's own targets.
function(hodcart_compile_options target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  # Most of a file's compile time goes on libtorch's headers, so a target's files compile as one.
  set_target_properties(${target} PROPERTIES
    CXX_EXTENSIONS OFF UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic
    # Position-independent code may otherwise not inline one of our functions into another.
    -fno-semantic-interposition $<$<CXX_COMPILER_ID:Clang>:-Wthread-safety>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    target_compile_options(${target} PRIVATE -Wno-restrict)  # It fires inside std::string: GCC's bug 105329.
  endif()
  if(HODCART_WERROR)
    target_compile_options(${target} PRIVATE -Werror)
  endif()
  if(HODCART_SANITIZE)
    target_compile_options(${target} PRIVATE
      -fsanitize=${HODCART_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_link_options(${target} PUBLIC -fsanitize=${HODCART_SANITIZE})
  endif()
endfunction()

# For a target whose time goes in libtorch and hodcart, and not in its own code.
function(hodcart_build_quickly target)
  target_compile_options(${target} PRIVATE -O0)
  if(HODCART_PRECOMPILE)
    target_compile_options(${target} PRIVATE -fPIC)
    target_precompile_headers(${target} REUSE_FROM hodcart_precompiled)
  endif()
endfunction()

# Gives hodcart_<name> the name hodcart::<name>, in this build and in the installed package.
function(hodcart_export name)
  add_library(hodcart::${name} ALIAS hodcart_${name})
  set_target_properties(hodcart_${name} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS hodcart_${name} EXPORT hodcart)
endfunction()

# A library sees its own headers and those of what it USES, and no others.
function(hodcart_library name)
  cmake_parse_arguments(PARSE_ARGV 1 library "" "" "SOURCES;USES;PRIVATE")
  add_library(hodcart_${name} ${library_SOURCES})
  set_target_properties(hodcart_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(hodcart_${name} PUBLIC
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(hodcart_${name} PUBLIC ${library_USES} PRIVATE ${library_PRIVATE}
    $<BUILD_INTERFACE:hodcart_fmt>)
  hodcart_compile_options(hodcart_${name})
  if(HODCART_SANITIZE AND HODCART_PRECOMPILE)
    hodcart_build_quickly(hodcart_${name})
  endif()
  hodcart_export(${name})
  install(DIRECTORY include/ TYPE INCLUDE)
  set_property(GLOBAL APPEND PROPERTY hodcart_libraries hodcart_${name})
endfunction()

# A library that HODCART_<NAME> switches: ON, OFF, or AUTO if `finder` sets the variable `found`.
macro(hodcart_optional_library name folder finder found needs)
  string(TOUPPER HODCART_${name} hodcart_switch)
  if(${hodcart_switch})
    include(cmake/${finder}.cmake)
    if(${found})
      add_subdirectory(${folder})
    elseif(${hodcart_switch} STREQUAL "AUTO")
      message(STATUS "hodcart::${name} is left out: it needs ${needs}")
    else()
      message(FATAL_ERROR "hodcart::${name} needs ${needs}")
    endif()
  endif()
endmacro()

# A test, sample or benchmark.
function(hodcart_program name)
  cmake_parse_arguments(PARSE_ARGV 1 program "" "" "SOURCES;USES")
  add_executable(${name} ${program_SOURCES})
  target_link_libraries(${name} PRIVATE ${program_USES})
  hodcart_compile_options(${name})
endfunction()
