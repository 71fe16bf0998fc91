add_subdirectory(files)
add_subdirectory(tar)
add_subdirectory(tokens)

add_library(hodcart_sources INTERFACE)
target_link_libraries(hodcart_sources INTERFACE
  hodcart::file_source hodcart::tar_source hodcart::token_source)
hodcart_export(sources)
