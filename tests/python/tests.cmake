find_package(Python3 COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python3_EXECUTABLE} -c "import importlib.metadata as m; [m.version(p) for p in ['pytest', 'torch', 'torchvision', 'safetensors', 'huggingface_hub', 'pyarrow', 'pandas']]"
  RESULT_VARIABLE python_status OUTPUT_QUIET ERROR_QUIET)
if(NOT python_status EQUAL 0)
  message(WARNING "Some tests are left out: they need Python with pytest, torch, torchvision, safetensors, huggingface_hub, pyarrow and pandas")
  return()
endif()

# Starting Python takes seconds, so a test may run further FILES.
function(hodcart_python_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" FILES)
  list(TRANSFORM test_FILES REPLACE "(.+)" "tests/python/test_\\1.py")
  add_dependencies(hodcart_tests ${test_UNPARSED_ARGUMENTS})
  add_test(NAME python.${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMAND ${Python3_EXECUTABLE} -B -m pytest --quiet tests/python/test_${name}.py ${test_FILES})
  set_tests_properties(python.${name} PROPERTIES
    LABELS python ENVIRONMENT HODCART_BUILD=${PROJECT_BINARY_DIR})
endfunction()

if(TARGET hodcart::vision AND NOT HODCART_SANITIZE STREQUAL "thread")  # There it takes minutes.
  hodcart_program(image_peer SOURCES python/image_peer.cpp USES hodcart::vision hodcart::files)
  hodcart_build_quickly(image_peer)
  hodcart_python_test(images image_peer FILES image_formats)
  hodcart_python_test(image_sets image_peer FILES image_shards)
  if(HODCART_SANITIZE)  # The others count thousands of random draws.
    hodcart_python_test(targets image_peer)
  else()
    hodcart_python_test(augment image_peer FILES targets)
  endif()
endif()
if(TARGET hodcart::tables AND NOT HODCART_SANITIZE STREQUAL "thread")
  hodcart_program(table_peer SOURCES python/table_peer.cpp USES hodcart::tables)
  hodcart_build_quickly(table_peer)
  hodcart_python_test(tables table_peer FILES text_tables tar_shards)
endif()
if(TARGET hodcart_command)
  hodcart_program(torch_peer SOURCES python/torch_peer.cpp USES hodcart::files)
  hodcart_build_quickly(torch_peer)
  hodcart_python_test(pytorch hodcart_command torch_peer FILES huge)
  hodcart_python_test(command hodcart_command)
  hodcart_python_test(unseen hodcart_command)
  hodcart_python_test(numpy hodcart_command torch_peer)
  hodcart_python_test(model_folders hodcart_command torch_peer)
  hodcart_python_test(sharded hodcart_command torch_peer)
endif()
if(TARGET hodcart_samples)
  hodcart_python_test(samples hodcart_samples)
endif()
