# Finds what hodcart::tables links, for this build and for users of the installed package.
find_package(Arrow CONFIG QUIET GLOBAL)
find_package(Parquet CONFIG QUIET GLOBAL)
set(hodcart_table_libraries_FOUND FALSE)
if(TARGET Parquet::parquet_shared AND ARROW_CSV AND ARROW_JSON AND Arrow_VERSION VERSION_GREATER_EQUAL 21)
  set(hodcart_table_libraries_FOUND TRUE)
endif()
