find_path(HODCART_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

hodcart_library(base
  SOURCES src/descriptor.cpp src/fork_safe_mutex.cpp src/hashing.cpp src/launcher.cpp src/log.cpp
    src/machine.cpp src/recycling.cpp src/text.cpp
  USES Boost::headers Threads::Threads)
target_include_directories(hodcart_base SYSTEM PRIVATE ${HODCART_XXHASH_INCLUDE_DIR})
