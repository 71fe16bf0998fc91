find_package(libdeflate CONFIG REQUIRED GLOBAL)
find_package(ZLIB REQUIRED GLOBAL)  # libdeflate cannot join the CRCs of chunks.

hodcart_room(files
  SOURCES
    src/files.cpp src/ivalue.cpp src/names.cpp src/optimizer_state.cpp src/params.cpp src/raw.cpp
    src/safetensors.cpp src/tensor_data.cpp src/unfinished.cpp
    src/io/bulk_read.cpp src/io/input.cpp src/io/output.cpp src/io/replacement.cpp
    src/pickle/literals.cpp src/pickle/pickler.cpp src/pickle/table.cpp src/pickle/unpickler.cpp
    src/t7/read.cpp src/t7/write.cpp
    src/torch/archive.cpp src/torch/dtypes.cpp src/torch/legacy.cpp src/torch/rebuild.cpp
    src/torch/reduce.cpp src/torch/script.cpp src/torch/zip.cpp
  USES hodcart::handoff
  PRIVATE
    libdeflate::libdeflate_shared ZLIB::ZLIB Threads::Threads
    $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_include_directories(hodcart_files PRIVATE src)
