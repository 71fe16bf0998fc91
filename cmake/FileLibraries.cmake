# Finds what hodcart::files links, for this build and for users of the installed package.
find_package(ZLIB REQUIRED GLOBAL)  # libdeflate cannot join the CRCs of chunks.
find_package(LibArchive REQUIRED GLOBAL)

# libdeflate has had a CMake file of its own only since 1.15.
if(NOT TARGET hodcart::libdeflate)
  find_path(HODCART_LIBDEFLATE_INCLUDE_DIR libdeflate.h REQUIRED)
  find_library(HODCART_LIBDEFLATE_LIBRARY deflate REQUIRED)
  add_library(hodcart::libdeflate UNKNOWN IMPORTED GLOBAL)
  set_target_properties(hodcart::libdeflate PROPERTIES
    IMPORTED_LOCATION ${HODCART_LIBDEFLATE_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${HODCART_LIBDEFLATE_INCLUDE_DIR})
endif()

# Stores are read where libcurl is found, and AWS's roles where aws-c-auth is too.
find_package(CURL 7.85 MODULE QUIET GLOBAL)
find_package(aws-c-auth CONFIG QUIET GLOBAL)
