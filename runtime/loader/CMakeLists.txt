hodcart_library(loader
  SOURCES
    src/batch.cpp src/batch_context.cpp src/batch_filling.cpp src/batch_memory.cpp src/batch_work.cpp
    src/block_plan.cpp src/class_sampler.cpp src/device_copy.cpp src/fetch_plan.cpp src/live_batches.cpp src/loader.cpp
    src/order.cpp src/parallel_batch_loader.cpp src/pass.cpp src/position.cpp src/ragged.cpp
    src/stats.cpp
    src/schedule/budget.cpp src/schedule/dataset_order.cpp src/schedule/even.cpp
    src/schedule/sampler.cpp src/schedule/schedule.cpp
  USES hodcart::dataset)
# A fused multiply-add rounds differently, and the orders must be the same everywhere.
target_compile_options(hodcart_loader PRIVATE -ffp-contract=off)
