# Finds what hodcart::vision links, for this build and for users of the installed package.
find_package(JPEG MODULE QUIET GLOBAL)
find_package(PNG 1.6.32 MODULE QUIET GLOBAL)
find_package(TIFF 4.5 MODULE QUIET GLOBAL)
find_package(GIF 5.1 MODULE QUIET GLOBAL)
find_package(simdjson CONFIG QUIET GLOBAL)
find_path(HODCART_WEBP_INCLUDE_DIR webp/demux.h)
find_library(HODCART_WEBP_LIBRARY webp)
find_library(HODCART_WEBP_DEMUX_LIBRARY webpdemux)

set(hodcart_image_libraries_FOUND FALSE)
if(JPEG_FOUND AND PNG_FOUND AND TIFF_FOUND AND GIF_FOUND AND TARGET simdjson::simdjson
    AND HODCART_WEBP_INCLUDE_DIR AND HODCART_WEBP_LIBRARY AND HODCART_WEBP_DEMUX_LIBRARY)
  set(hodcart_image_libraries_FOUND TRUE)
endif()
if(hodcart_image_libraries_FOUND AND NOT TARGET hodcart::image_libraries)
  add_library(hodcart::image_libraries INTERFACE IMPORTED GLOBAL)
  target_include_directories(hodcart::image_libraries INTERFACE ${HODCART_WEBP_INCLUDE_DIR})
  target_link_libraries(hodcart::image_libraries INTERFACE
    JPEG::JPEG PNG::PNG TIFF::TIFF GIF::GIF simdjson::simdjson
    ${HODCART_WEBP_DEMUX_LIBRARY} ${HODCART_WEBP_LIBRARY})
endif()
