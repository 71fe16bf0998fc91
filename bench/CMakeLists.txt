find_package(TBB CONFIG REQUIRED)
find_package(Taskflow CONFIG REQUIRED)

hodcart_program(hodcart_bench
  SOURCES
    contenders/composing.cpp contenders/containers.cpp contenders/datasets.cpp
    contenders/audio.cpp contenders/futures.cpp
    contenders/files.cpp contenders/handoff.cpp contenders/images.cpp
    contenders/loader.cpp contenders/main.cpp contenders/pool.cpp contenders/processes.cpp
    contenders/stores.cpp contenders/tables.cpp contenders/text.cpp contenders/tokens.cpp contenders/weights.cpp
  USES
    hodcart::hodcart hodcart::tables hodcart::text hodcart::audio hodcart::vision fashion_data hodcart::image_libraries
    hodcart_commands hodcart_fmt nlohmann_json::nlohmann_json TBB::tbb TBB::tbbmalloc Taskflow::Taskflow)
# In one huge file the compiler would inline less, for some contenders more than for others.
set_target_properties(hodcart_bench PROPERTIES UNITY_BUILD OFF)
