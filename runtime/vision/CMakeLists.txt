hodcart_room(vision
  SOURCES
    src/crop.cpp src/exif.cpp src/folder.cpp src/image_dataset.cpp src/jpeg.cpp src/picture.cpp
    src/pipeline.cpp src/png.cpp src/resize.cpp src/shards.cpp src/webp.cpp
  USES hodcart::loader
  PRIVATE PkgConfig::hodcart_image_libraries)
# Without fused multiply-adds, every processor gives the same bytes.
set_source_files_properties(src/crop.cpp src/resize.cpp PROPERTIES
  COMPILE_OPTIONS "-ffp-contract=off;$<$<BOOL:${HODCART_SANITIZE}>:-O1>" SKIP_PRECOMPILE_HEADERS ON)
