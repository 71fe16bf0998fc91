hodcart_room(vision
  SOURCES
    src/crop.cpp src/exif.cpp src/folder.cpp src/image_dataset.cpp src/jpeg.cpp src/picture.cpp
    src/pipeline.cpp src/png.cpp src/resize.cpp src/shards.cpp src/webp.cpp
  USES hodcart::loader
  PRIVATE PkgConfig::hodcart_image_libraries)
string(COMPARE NOTEQUAL "${HODCART_SANITIZE}" "" is_sanitized)
# Without fused multiply-adds, every processor gives the same bytes.
set_source_files_properties(src/crop.cpp src/resize.cpp PROPERTIES
  COMPILE_OPTIONS "-ffp-contract=off;$<$<BOOL:${is_sanitized}>:-O1>" SKIP_PRECOMPILE_HEADERS ON)
