set(optional_rooms "")
foreach(room asio tables vision)
  if(TARGET hodcart::${room})
    list(APPEND optional_rooms ${room})
  endif()
endforeach()
list(JOIN optional_rooms $<SEMICOLON> optional_rooms)
foreach(way installed fetched)
  set(only_when "")
  if(way STREQUAL fetched)  # It compiles every library again.
    set(only_when CONFIGURATIONS BeforeRelease)
  endif()
  add_test(NAME package.${way} ${only_when} COMMAND ${CMAKE_CURRENT_LIST_DIR}/run.sh ${way}
    ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}
    -G ${CMAKE_GENERATOR} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
    -DTorch_DIR=${Torch_DIR} -DBoost_DIR=${Boost_DIR} -DOPTIONAL_ROOMS=${optional_rooms})
  set_tests_properties(package.${way} PROPERTIES LABELS package TIMEOUT 1200 COST 100)  # Long: start early.
endforeach()

# Installing needs every library, whether or not a test links it.
get_directory_property(rooms DIRECTORY ${PROJECT_SOURCE_DIR} SUBDIRECTORIES)
list(FILTER rooms INCLUDE REGEX "/(serialize|runtime)/[a-z]+$")
foreach(room IN LISTS rooms)
  get_directory_property(targets DIRECTORY ${room} BUILDSYSTEM_TARGETS)
  add_dependencies(hodcart_tests ${targets})
endforeach()

# This gives clang-tidy the file's flags.
hodcart_program(package_user SOURCES package/user.cpp USES hodcart::hodcart)
set_target_properties(package_user PROPERTIES EXCLUDE_FROM_ALL ON)
