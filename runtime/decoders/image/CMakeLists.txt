set(kernels src/kernels/levels.cpp src/kernels/neighbours.cpp src/kernels/resize.cpp)
set(images
  src/crop.cpp src/options.cpp src/pipeline.cpp src/targets.cpp
  src/augment/canvas.cpp src/augment/mixup.cpp src/augment/policies.cpp src/augment/steps.cpp
  src/datasets/annotations.cpp src/datasets/stored_image.cpp src/datasets/views.cpp
  src/datasets/coco.cpp src/datasets/decoded.cpp src/datasets/folder.cpp src/datasets/image_dataset.cpp
  src/datasets/image_files.cpp src/datasets/pairs.cpp src/datasets/image_tree.cpp
  src/datasets/reader.cpp src/datasets/shards.cpp
  src/decode/bmp.cpp src/decode/gif.cpp src/decode/jpeg.cpp src/decode/jpeg_decoder.cpp
  src/decode/jpeg_ending.cpp src/decode/netpbm.cpp src/decode/open.cpp src/decode/orientation.cpp
  src/decode/opened_image.cpp src/decode/png.cpp src/decode/png_metadata.cpp src/decode/tiff.cpp
  src/decode/png_rows.cpp src/decode/webp.cpp)

hodcart_library(vision
  SOURCES ${images} ${kernels} src/datasets/coco_json.cpp
  USES hodcart::sources
  PRIVATE
    hodcart::image_libraries hodcart::libdeflate ZLIB::ZLIB
    $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
# Without fused multiply-adds, every processor gives the same bytes.
target_compile_options(hodcart_vision PRIVATE -ffp-contract=off)
set_source_files_properties(src/datasets/coco_json.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# The kernels count on the vectoriser, and would take minutes under a sanitizer without it.
string(COMPARE NOTEQUAL "${HODCART_SANITIZE}" "" is_sanitized)
set_source_files_properties(${kernels} PROPERTIES
  COMPILE_OPTIONS "$<IF:$<BOOL:${is_sanitized}>,-O1,-O3>" SKIP_PRECOMPILE_HEADERS ON)
