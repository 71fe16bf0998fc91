hodcart_library(pool
  SOURCES
    src/channel.cpp src/channel_failures.cpp src/channel_use.cpp
    src/cpus.cpp src/driver.cpp src/exit.cpp src/failures.cpp src/future.cpp
    src/parallel_for.cpp src/pool.cpp src/pool_id.cpp src/pool_registry.cpp src/pool_state.cpp
    src/promise.cpp src/running_job.cpp src/scheduler.cpp src/seat.cpp src/signal.cpp
    src/stalls.cpp src/thread_census.cpp src/stats.cpp
    src/torch_state.cpp src/trace.cpp src/worker_loop.cpp src/worker_sleep.cpp
  USES hodcart::handoff
  PRIVATE Threads::Threads ${CMAKE_DL_LIBS} $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
