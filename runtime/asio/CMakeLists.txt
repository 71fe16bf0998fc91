hodcart_library(asio SOURCES src/executor.cpp USES hodcart::pool Boost::headers Threads::Threads)
