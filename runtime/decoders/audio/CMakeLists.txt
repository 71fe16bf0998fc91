set(signal src/clip.cpp src/mp3.cpp src/resample.cpp src/sound_file.cpp src/spectrum.cpp)
set(datasets src/decoded_audio.cpp src/mel.cpp)

hodcart_library(audio
  SOURCES ${signal} ${datasets}
  USES hodcart::sources
  PRIVATE hodcart::audio_libraries)
# Without fused multiply-adds, every processor gives the same spectrum.
target_compile_options(hodcart_audio PRIVATE -ffp-contract=off)
# Only the second group needs libtorch's headers.
set_target_properties(hodcart_audio PROPERTIES UNITY_BUILD_MODE GROUP)
set_source_files_properties(${signal} PROPERTIES UNITY_GROUP signal)
set_source_files_properties(${datasets} PROPERTIES UNITY_GROUP datasets)
