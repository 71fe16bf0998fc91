hodcart_library(checkpoints
  SOURCES src/attempt.cpp src/checkpoints.cpp src/folders.cpp src/random_state.cpp src/snapshot.cpp
    src/steps.cpp
  USES hodcart::files
  PRIVATE hodcart::pool)
