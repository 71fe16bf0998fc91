# Finds what hodcart::tables links, for this build and for users of the installed package.

# Debian and Ubuntu have no Arrow, but pyarrow's wheel has its headers and libraries.
function(hodcart_import_pyarrow)
  hodcart_python_package(folder pyarrow)
  file(GLOB Arrow ${folder}/libarrow.so.[0-9][0-9][0-9][0-9])
  file(GLOB Parquet ${folder}/libparquet.so.[0-9][0-9][0-9][0-9])
  if(NOT Arrow MATCHES "([0-9][0-9])[0-9][0-9]$" OR CMAKE_MATCH_1 LESS 21 OR NOT Parquet)
    return()
  endif()
  foreach(package IN ITEMS Arrow Parquet)
    string(TOLOWER ${package} name)
    add_library(${package}::${name}_shared SHARED IMPORTED GLOBAL)
    set_target_properties(${package}::${name}_shared PROPERTIES
      IMPORTED_LOCATION ${${package}} INTERFACE_INCLUDE_DIRECTORIES ${folder}/include)
  endforeach()
  # pyarrow's libparquet exports its own releases of simdjson and OpenSSL, which would take the place
  # of those that we and libcurl were built for. The first in the link wins. Parquet itself needs them
  # only for encryption and GeoArrow, which hodcart does not use.
  find_library(HODCART_CRYPTO_LIBRARY libcrypto.so.3)
  set(first $<TARGET_FILE:simdjson::simdjson>)
  if(HODCART_CRYPTO_LIBRARY)
    string(APPEND first ,${HODCART_CRYPTO_LIBRARY})
  endif()
  target_link_options(Parquet::parquet_shared INTERFACE "-Wl,--push-state,--no-as-needed,${first},--pop-state")
  cmake_path(GET Parquet FILENAME name)
  set(hodcart_pyarrow_parquet ${name} PARENT_SCOPE)
  set(hodcart_table_libraries_FOUND TRUE PARENT_SCOPE)
endfunction()

set(hodcart_table_libraries_FOUND FALSE)
find_package(Arrow CONFIG QUIET GLOBAL)
find_package(Parquet CONFIG QUIET GLOBAL)
if(TARGET Parquet::parquet_shared AND Arrow_VERSION VERSION_GREATER_EQUAL 21)
  set(hodcart_table_libraries_FOUND TRUE)
elseif(NOT TARGET Arrow::arrow_shared)
  hodcart_import_pyarrow()
endif()

find_package(simdjson CONFIG QUIET GLOBAL)
find_path(HODCART_FAST_FLOAT_INCLUDE_DIR fast_float/fast_float.h)
# An installed package has fast_float compiled in.
if(NOT TARGET simdjson::simdjson OR (PROJECT_NAME STREQUAL "hodcart" AND NOT HODCART_FAST_FLOAT_INCLUDE_DIR))
  set(hodcart_table_libraries_FOUND FALSE)
endif()
