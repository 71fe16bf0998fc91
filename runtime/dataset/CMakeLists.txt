set(rows
  src/bad_examples.cpp src/classes.cpp src/dataset.cpp src/fingerprint.cpp src/random.cpp
  src/rows/buffers.cpp src/rows/example.cpp src/rows/inner_row.cpp src/rows/row.cpp
  src/rows/row_cursor.cpp src/rows/schema.cpp src/rows/texts.cpp
  src/orders/lanes.cpp src/orders/mixing.cpp src/orders/permutation.cpp src/orders/streamed_order.cpp
  src/datasets/concat.cpp src/datasets/decoders.cpp src/datasets/from_torch.cpp src/datasets/function.cpp
  src/datasets/kept_classes.cpp src/datasets/mix.cpp src/datasets/mix_order.cpp
  src/datasets/select_fields.cpp src/datasets/sources.cpp src/datasets/split.cpp
  src/datasets/subset.cpp src/datasets/tensors.cpp src/datasets/transform.cpp
  src/datasets/with_fields.cpp src/datasets/with_lengths.cpp src/datasets/wrapper.cpp
  src/datasets/zip.cpp)
set(blocks
  src/blocks/block_cache.cpp src/blocks/block_lists.cpp src/blocks/block_memory.cpp
  src/blocks/block_pins.cpp src/blocks/block_source.cpp src/blocks/block_store.cpp src/blocks/decoding_ahead.cpp
  src/blocks/example_block.cpp src/blocks/memory_budget.cpp src/blocks/spilled_block.cpp
  src/packing/long_documents.cpp src/packing/packed.cpp src/packing/packing.cpp
  src/packing/segments.cpp
  src/passes/cached.cpp src/passes/filter.cpp src/passes/lengths.cpp src/passes/provenance.cpp
  src/passes/part_files.cpp src/passes/pass.cpp src/passes/pass_key.cpp src/passes/runner.cpp
  src/passes/stored_pass.cpp)

hodcart_library(dataset
  SOURCES ${rows} ${blocks}
  USES hodcart::pool hodcart::io
  PRIVATE hodcart::files ZLIB::ZLIB ${CMAKE_DL_LIBS})
# A fused multiply-add rounds differently, and the orders must be the same everywhere. GCC would
# also make four loops of the one in packed.cpp.
target_compile_options(hodcart_dataset PRIVATE
  -ffp-contract=off $<$<CXX_COMPILER_ID:GNU>:-fno-tree-loop-distribution>)
target_compile_definitions(hodcart_dataset PRIVATE HODCART_VERSION="${PROJECT_VERSION}")

set_target_properties(hodcart_dataset PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(batch rows blocks)
  set_source_files_properties(${${batch}} PROPERTIES UNITY_GROUP ${batch})
endforeach()
