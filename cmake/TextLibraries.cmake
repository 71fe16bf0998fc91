# Finds what hodcart::text links, for this build and for users of the installed package.
find_package(simdjson CONFIG QUIET GLOBAL)
find_path(HODCART_PCRE2_INCLUDE_DIR pcre2.h)
find_library(HODCART_PCRE2_LIBRARY pcre2-8)
find_path(HODCART_UTF8PROC_INCLUDE_DIR utf8proc.h)
find_library(HODCART_UTF8PROC_LIBRARY utf8proc)

set(hodcart_text_libraries_FOUND FALSE)
if(TARGET simdjson::simdjson AND HODCART_PCRE2_INCLUDE_DIR AND HODCART_PCRE2_LIBRARY
    AND HODCART_UTF8PROC_INCLUDE_DIR AND HODCART_UTF8PROC_LIBRARY)
  set(hodcart_text_libraries_FOUND TRUE)
endif()
if(hodcart_text_libraries_FOUND AND NOT TARGET hodcart::text_libraries)
  add_library(hodcart::text_libraries INTERFACE IMPORTED GLOBAL)
  target_include_directories(hodcart::text_libraries INTERFACE
    ${HODCART_PCRE2_INCLUDE_DIR} ${HODCART_UTF8PROC_INCLUDE_DIR})
  target_link_libraries(hodcart::text_libraries INTERFACE
    simdjson::simdjson ${HODCART_PCRE2_LIBRARY} ${HODCART_UTF8PROC_LIBRARY})
endif()
