set(batches
  src/batch.cpp src/batch_context.cpp src/batch_filling.cpp src/batch_memory.cpp src/batch_work.cpp
  src/buffers.cpp src/device_copy.cpp src/live_batches.cpp src/loader.cpp
  src/parallel_batch_loader.cpp src/pass.cpp src/position.cpp src/stats.cpp
  src/blocks/decoding_ahead.cpp
  src/schedule/budget.cpp src/schedule/even.cpp src/schedule/sampler.cpp src/schedule/schedule.cpp)
set(datasets
  src/class_sampler.cpp src/classes.cpp src/dataset.cpp src/inner_row.cpp src/fork_safe_mutex.cpp
  src/mixing.cpp src/order.cpp src/permutation.cpp src/random.cpp src/row.cpp src/schema.cpp
  src/blocks/block_cache.cpp src/blocks/blocks.cpp src/blocks/lanes.cpp src/blocks/streamed_order.cpp
  src/datasets/concat.cpp src/datasets/from_torch.cpp src/datasets/function.cpp src/datasets/mix.cpp
  src/datasets/mix_order.cpp src/datasets/sources.cpp src/datasets/split.cpp src/datasets/subset.cpp
  src/datasets/tensors.cpp src/datasets/transform.cpp src/datasets/with_lengths.cpp
  src/datasets/wrapper.cpp)

hodcart_room(loader SOURCES ${batches} ${datasets} USES hodcart::pool)
# A fused multiply-add rounds differently, and the orders must be the same everywhere.
target_compile_options(hodcart_loader PRIVATE -ffp-contract=off)

set_target_properties(hodcart_loader PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(batch batches datasets)
  set_source_files_properties(${${batch}} PROPERTIES UNITY_GROUP ${batch})
endforeach()
