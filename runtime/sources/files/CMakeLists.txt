hodcart_library(file_source SOURCES src/file_dataset.cpp src/file_list.cpp src/with_files.cpp
  USES hodcart::loader)
