# Building the tests compiles the manual's examples.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set(recipes classify_images pretrain tune_on_chats recommend recognize_words read_from_bucket)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(MPI_FOUND)
  list(APPEND recipes train_on_ranks evaluate_on_ranks)
endif()
list(TRANSFORM recipes APPEND .cpp OUTPUT_VARIABLE recipe_sources)
add_custom_command(OUTPUT manual.cpp manual_extending.cpp tutorial1.cpp tutorial2.cpp ${recipe_sources}
  DEPENDS ${pages} docs/extract.py
  COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_LIST_DIR}/extract.py ${pages})
add_custom_target(manual_sources DEPENDS manual.cpp)
add_library(manual OBJECT manual.cpp)
target_include_directories(manual PRIVATE .)
target_link_libraries(manual PRIVATE hodcart::hodcart hodcart::tables hodcart::text
  hodcart::audio hodcart::vision hodcart::asio)
hodcart_compile_options(manual)
set_target_properties(manual PROPERTIES UNITY_BUILD OFF)
hodcart_build_quickly(manual)
target_compile_options(manual PRIVATE -Wno-unused -Wno-unused-parameter
  $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)  # GCC takes the pages for headers.
add_dependencies(hodcart_tests manual)
add_dependencies(manual manual_sources)

foreach(program IN ITEMS tutorial1 tutorial2 ${recipes})
  hodcart_program(${program} SOURCES ${program}.cpp USES hodcart::hodcart)
  if(program IN_LIST recipes)
    set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY recipes EXPORT_COMPILE_COMMANDS OFF)
    target_link_libraries(${program} PRIVATE hodcart::tables hodcart::text hodcart::audio hodcart::vision
      $<TARGET_NAME_IF_EXISTS:MPI::MPI_CXX>)
  endif()
  hodcart_build_quickly(${program})
  set_target_properties(${program} PROPERTIES UNITY_BUILD OFF)
  add_dependencies(${program} manual_sources)
  add_dependencies(hodcart_tests ${program})
endforeach()
add_test(NAME docs.tutorial COMMAND ${CMAKE_CURRENT_LIST_DIR}/tutorial.sh $<TARGET_FILE:tutorial1> $<TARGET_FILE:tutorial2>)

if(TARGET hodcart_python AND COMMAND hodcart_python_test)
  hodcart_python_test(recipes hodcart_python)
endif()

hodcart_test(docs FILES extending SUPPORT manual_extending.cpp USES hodcart::hodcart)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/manual_extending.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_dependencies(docs_tests manual_sources)
