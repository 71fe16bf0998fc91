hodcart_library(tables
  SOURCES
    src/column.cpp src/column_names.cpp src/columnar/arrow_column.cpp src/columnar/arrow_input.cpp
    src/columnar/arrow_ipc.cpp src/columnar/arrow_schema.cpp src/columnar/decimals.cpp
    src/columnar/parquet.cpp src/columnar/parquet_column.cpp src/columnar/parquet_levels.cpp
    src/conversion.cpp src/early_blocks.cpp src/elements.cpp src/field_plan.cpp src/field_writer.cpp
    src/labeller.cpp src/opened_table.cpp src/partitions.cpp src/table.cpp src/table_block.cpp
    src/table_file.cpp src/table_record.cpp src/table_request.cpp src/text/cell_census.cpp
    src/text/cell_format.cpp src/text/cell_parser.cpp src/text/csv.cpp src/text/csv_header.cpp
    src/text/csv_part.cpp src/text/csv_scanner.cpp src/text/csv_titles.cpp src/text/json.cpp
    src/text/json_part.cpp src/text/json_tree.cpp src/text/lines.cpp src/text/survey.cpp
    src/text/text_file.cpp src/text/text_source.cpp src/unite.cpp
  USES hodcart::loader hodcart::files hodcart::sources
  PRIVATE Arrow::arrow_shared Parquet::parquet_shared simdjson::simdjson
    $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_include_directories(hodcart_tables SYSTEM PRIVATE ${HODCART_FAST_FLOAT_INCLUDE_DIR})
target_compile_definitions(hodcart_tables PRIVATE HODCART_VERSION="${PROJECT_VERSION}")
set_target_properties(hodcart_tables PROPERTIES UNITY_BUILD_BATCH_SIZE 11)
