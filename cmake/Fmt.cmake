# {fmt}, as headers alone, so that it cannot clash with the release that libtorch was built with.
# PyTorch's own builds have a copy among their headers. That one would hide the system's from only
# some of our files, so then all use it.
add_library(hodcart_fmt INTERFACE)
get_target_property(torch_folders torch INTERFACE_INCLUDE_DIRECTORIES)
find_path(HODCART_TORCH_FMT_DIR fmt/format.h PATHS ${torch_folders} NO_DEFAULT_PATH)
if(HODCART_TORCH_FMT_DIR)
  target_include_directories(hodcart_fmt SYSTEM INTERFACE ${HODCART_TORCH_FMT_DIR})
  target_compile_definitions(hodcart_fmt INTERFACE FMT_HEADER_ONLY=1)
else()
  find_package(fmt 9 CONFIG REQUIRED GLOBAL)
  target_link_libraries(hodcart_fmt INTERFACE fmt::fmt-header-only)
endif()
