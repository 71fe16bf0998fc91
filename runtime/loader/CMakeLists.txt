hodcart_room(loader
  SOURCES
    src/batch.cpp src/batch_work.cpp src/buffers.cpp src/datasets.cpp src/device_copy.cpp
    src/loader.cpp src/order.cpp src/parallel_batch_loader.cpp src/pipeline.cpp src/plan.cpp
    src/random.cpp src/row.cpp src/shard.cpp src/stats.cpp src/stack_rows.cpp src/workshop.cpp
  USES hodcart::pool)
# A fused multiply-add rounds differently, and the random streams must be the same everywhere.
set_source_files_properties(src/order.cpp src/random.cpp PROPERTIES
  COMPILE_OPTIONS -ffp-contract=off SKIP_PRECOMPILE_HEADERS ON)
