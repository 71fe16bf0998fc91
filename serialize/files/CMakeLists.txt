set(pytorch_formats
  src/deferred.cpp src/saving.cpp src/tensor_data.cpp src/zip.cpp
  src/io/access.cpp src/io/bulk_read.cpp src/io/input.cpp src/io/output.cpp src/io/replacement.cpp
  src/pickle/literals.cpp src/pickle/pickler.cpp src/pickle/table.cpp src/pickle/unpickler.cpp
  src/torch/archive.cpp src/torch/arguments.cpp src/torch/dtypes.cpp src/torch/legacy.cpp
  src/torch/pickled_records.cpp src/torch/rebuild.cpp src/torch/rebuild_old.cpp
  src/torch/rebuild_wrapped.cpp src/torch/reduce.cpp src/torch/tar.cpp)
set(other_formats
  src/details.cpp src/files.cpp src/json.cpp src/losses.cpp src/names.cpp src/raw.cpp
  src/safetensors.cpp src/sparse_check.cpp src/storage_plan.cpp src/walk.cpp
  src/folder/index.cpp src/folder/listing.cpp src/folder/model_folder.cpp src/folder/shard_file.cpp
  src/sharded/joining.cpp src/sharded/metadata.cpp src/sharded/tiling.cpp
  src/numpy/arrays.cpp src/numpy/header.cpp
  src/t7/read.cpp src/t7/write.cpp
  src/torch/libtorch_optimizer.cpp src/torch/script_read.cpp src/torch/script_write.cpp)
set(libtorch_state
  src/ivalue.cpp src/state/assignment.cpp src/state/fitting.cpp src/state/generator.cpp
  src/state/module.cpp src/state/optimizer.cpp src/state/optimizer_matching.cpp
  src/state/saved_names.cpp src/state/scheduler.cpp src/state/sharded_load.cpp)

hodcart_library(files
  SOURCES ${libtorch_state} ${pytorch_formats} ${other_formats}
  USES hodcart::handoff hodcart::io
  PRIVATE
    hodcart::libdeflate LibArchive::LibArchive ZLIB::ZLIB Threads::Threads
    $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_include_directories(hodcart_files PRIVATE src)

# Three batches keep two cores busy, and only one of them needs torch::nn.
set_target_properties(hodcart_files PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(batch libtorch_state pytorch_formats other_formats)
  set_source_files_properties(${${batch}} PROPERTIES UNITY_GROUP ${batch})
endforeach()
