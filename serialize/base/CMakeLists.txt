hodcart_room(base
  SOURCES src/descriptor.cpp src/launcher.cpp src/machine.cpp src/recycling.cpp src/text.cpp
  PRIVATE $<BUILD_INTERFACE:Boost::headers>)
