# It links no libtorch, so a cross-compiled one runs under qemu.
set(pool ${PROJECT_SOURCE_DIR}/runtime/pool)
set(kernels ${PROJECT_SOURCE_DIR}/runtime/decoders/image/src/kernels)
hodcart_program(portable
  SOURCES portable.cpp ${pool}/src/signal.cpp
    ${kernels}/levels.cpp ${kernels}/neighbours.cpp ${kernels}/resize.cpp
  USES hodcart::base Boost::headers Threads::Threads)
target_include_directories(portable PRIVATE
  ${pool}/include ${PROJECT_SOURCE_DIR}/runtime/dataset/include ${kernels})
target_include_directories(portable SYSTEM PRIVATE $<TARGET_PROPERTY:torch,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_options(portable PRIVATE -ffp-contract=off)
add_test(NAME portable COMMAND portable)
