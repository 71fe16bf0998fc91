hodcart_library(token_source
  SOURCES src/bare_tokens.cpp src/megatron.cpp src/token_file.cpp src/token_files.cpp
  USES hodcart::loader hodcart::files)
