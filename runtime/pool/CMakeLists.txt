hodcart_room(pool
  SOURCES
    src/driver.cpp src/failures.cpp src/future.cpp src/job_context.cpp src/pool.cpp
    src/process.cpp src/scheduler.cpp src/slab.cpp src/sleep.cpp src/stats.cpp src/trace.cpp
  USES hodcart::handoff
  PRIVATE Threads::Threads ${CMAKE_DL_LIBS} $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
