hodcart_library(ipc
  SOURCES
    src/block.cpp src/decode.cpp src/encode.cpp src/heap.cpp src/inbox.cpp src/incoming.cpp
    src/listener.cpp src/outbox.cpp src/outgoing.cpp src/process.cpp src/shared_memory.cpp
    src/shared_tensors.cpp src/socket.cpp
  USES hodcart::pool hodcart::files
  PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
