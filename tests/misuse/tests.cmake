add_library(misuse OBJECT misuse/misuse.cpp)
target_link_libraries(misuse PRIVATE hodcart::loader)
hodcart_compile_options(misuse)
hodcart_build_quickly(misuse)
add_dependencies(hodcart_tests misuse)

add_test(NAME misuse COMMAND_EXPAND_LISTS COMMAND ${CMAKE_CURRENT_LIST_DIR}/check
  ${CMAKE_CXX_COMPILER} -std=c++20 "-I$<JOIN:$<TARGET_PROPERTY:misuse,INCLUDE_DIRECTORIES>,;-I>")
