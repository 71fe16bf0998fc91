hodcart_library(io
  SOURCES src/braces.cpp src/data_files.cpp src/decompressor.cpp src/disk_cache.cpp src/file.cpp src/file_system.cpp
    src/local_files.cpp src/open_files.cpp src/patterns.cpp src/spill.cpp
  USES hodcart::base
  PRIVATE LibArchive::LibArchive ZLIB::ZLIB)
