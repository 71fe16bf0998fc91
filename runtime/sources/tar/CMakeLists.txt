hodcart_library(tar_source
  SOURCES src/grouping.cpp src/index.cpp src/shards.cpp src/stored_index.cpp src/tar_reader.cpp
    src/tar_shards.cpp
  USES hodcart::loader hodcart::files
  PRIVATE LibArchive::LibArchive $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
