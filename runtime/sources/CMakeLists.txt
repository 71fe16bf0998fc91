hodcart_room(sources
  SOURCES
    src/bare_tokens.cpp src/block_memory.cpp src/content_digest.cpp
    src/mapped_file.cpp src/megatron.cpp src/packed.cpp src/packing.cpp
    src/path_patterns.cpp src/segments.cpp src/source_file.cpp src/token_file.cpp src/token_files.cpp
    src/shards/grouping.cpp src/shards/index.cpp src/shards/shards.cpp src/shards/stored_index.cpp
    src/shards/tar_reader.cpp src/shards/tar_shards.cpp
  USES hodcart::loader hodcart::files
  PRIVATE LibArchive::LibArchive ZLIB::ZLIB $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
# GCC would otherwise make four loops of the one in packed.cpp.
target_compile_options(hodcart_sources PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-tree-loop-distribution>)
