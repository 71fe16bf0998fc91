set(encoding
  src/added_tokens.cpp src/bpe.cpp src/decoders.cpp src/end_token.cpp src/matchers.cpp
  src/merges.cpp src/normalizers.cpp src/pipeline.cpp src/scanners.cpp src/setting.cpp
  src/splitters.cpp src/unicode.cpp src/vocabulary.cpp src/wordpiece.cpp)
set(datasets src/chat_fields.cpp src/chats.cpp src/tokenized.cpp src/tokenizer.cpp)

hodcart_library(text
  SOURCES ${encoding} ${datasets}
  USES hodcart::dataset
  PRIVATE hodcart::text_libraries)
# Only the second group needs libtorch's tensors.
set_target_properties(hodcart_text PROPERTIES UNITY_BUILD_MODE GROUP)
set_source_files_properties(${encoding} PROPERTIES UNITY_GROUP encoding)
set_source_files_properties(${datasets} PROPERTIES UNITY_GROUP datasets)
