set(optional_libraries "")
foreach(library asio tables vision)
  if(TARGET hodcart::${library})
    list(APPEND optional_libraries ${library})
  endif()
endforeach()
list(JOIN optional_libraries $<SEMICOLON> optional_libraries)
foreach(way installed fetched)
  set(only_when "")
  if(way STREQUAL fetched)  # It compiles every library again.
    set(only_when CONFIGURATIONS BeforeRelease)
  endif()
  add_test(NAME package.${way} ${only_when} COMMAND ${CMAKE_CURRENT_LIST_DIR}/run.sh ${way}
    ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}
    -G ${CMAKE_GENERATOR} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
    -DTorch_DIR=${Torch_DIR} -DBoost_DIR=${Boost_DIR} -DOPTIONAL_LIBRARIES=${optional_libraries})
  set_tests_properties(package.${way} PROPERTIES LABELS package TIMEOUT 1200 COST 100)  # Long: start early.
endforeach()

# Installing needs every library, whether or not a test links it.
get_property(libraries GLOBAL PROPERTY hodcart_libraries)
add_dependencies(hodcart_tests ${libraries})
if(TARGET hodcart_command)
  add_dependencies(hodcart_tests hodcart_command)
endif()

# This gives clang-tidy the file's flags.
hodcart_program(package_user SOURCES package/user.cpp USES hodcart::hodcart)
set_target_properties(package_user PROPERTIES EXCLUDE_FROM_ALL ON)
