# It needs no peer and no Python, so that it can run on any machine that builds the tests.
hodcart_program(scaling
  SOURCES inputs.cpp scaling.cpp
  USES hodcart::hodcart hodcart::tables hodcart::vision hodcart::image_libraries LibArchive::LibArchive
    hodcart_fmt)
target_compile_options(scaling PRIVATE -O1)  # Its time goes in the libraries.
