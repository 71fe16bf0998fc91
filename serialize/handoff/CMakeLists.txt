hodcart_library(handoff
  SOURCES
    src/accelerator.cpp src/compaction.cpp src/containers.cpp src/describe.cpp src/graph.cpp src/hash.cpp
    src/keys.cpp src/message.cpp src/numpy.cpp src/stack.cpp src/tensor_parts.cpp src/value.cpp src/vec.cpp
    src/write_ivalue.cpp src/write_tensor.cpp src/write_value.cpp
  USES hodcart::base torch Boost::headers
  PRIVATE ${CMAKE_DL_LIBS})
# PyTorch's wheels export parts of std::filesystem, among them a remove_all that crashes. The
# system's library comes first, so that its definitions win.
target_link_options(hodcart_handoff PUBLIC -Wl,--push-state,--no-as-needed,-lstdc++,--pop-state)
