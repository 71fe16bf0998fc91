hodcart_room(sources
  SOURCES
    src/mapped_file.cpp src/megatron.cpp src/packed.cpp src/packing.cpp src/segments.cpp
    src/token_file.cpp src/token_files.cpp
  USES hodcart::loader hodcart::files)
# GCC would otherwise make four loops of the one in packed.cpp.
target_compile_options(hodcart_sources PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-tree-loop-distribution>)
