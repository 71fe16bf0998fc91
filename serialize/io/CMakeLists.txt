set(local
  src/braces.cpp src/data_files.cpp src/decompressor.cpp src/disk_cache.cpp src/file.cpp
  src/file_system.cpp src/local_files.cpp src/open_files.cpp src/patterns.cpp src/spill.cpp
  src/waits.cpp)
set(remote
  src/remote/aws_roles.cpp src/remote/aws_settings.cpp src/remote/fetcher.cpp src/remote/fetching.cpp
  src/remote/http.cpp src/remote/hub.cpp src/remote/object.cpp src/remote/remote_file.cpp
  src/remote/s3.cpp src/remote/segment.cpp src/remote/stores.cpp src/remote/web.cpp)
set(with_curl src/remote/request_thread.cpp src/remote/transfer.cpp)
if(NOT TARGET CURL::libcurl)
  message(STATUS "hodcart reads only local files: stores need libcurl 7.85")
  set_source_files_properties(${with_curl} PROPERTIES HEADER_FILE_ONLY ON)
endif()

hodcart_library(io
  SOURCES ${local} ${remote} ${with_curl}
  USES hodcart::base
  PRIVATE LibArchive::LibArchive ZLIB::ZLIB $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
if(TARGET CURL::libcurl)
  target_link_libraries(hodcart_io PRIVATE CURL::libcurl)
  target_compile_definitions(hodcart_io PRIVATE HODCART_HAS_CURL)
endif()
if(TARGET CURL::libcurl AND TARGET AWS::aws-c-auth)
  target_link_libraries(hodcart_io PRIVATE AWS::aws-c-auth)
  target_compile_definitions(hodcart_io PRIVATE HODCART_HAS_AWS_AUTH)
endif()
set_target_properties(hodcart_io PROPERTIES UNITY_BUILD_MODE GROUP)
set_source_files_properties(${local} PROPERTIES UNITY_GROUP local)
set_source_files_properties(${remote} ${with_curl} PROPERTIES UNITY_GROUP remote)
