hodcart_library(tables
  SOURCES
    src/arrow_ipc.cpp src/column.cpp src/column_values.cpp src/csv.cpp src/csv_cells.cpp
    src/csv_header.cpp src/csv_rows.cpp src/csv_scanner.cpp src/csv_titles.cpp
    src/field_plan.cpp src/json_lines.cpp src/json_literals.cpp src/number_census.cpp src/parquet.cpp
    src/parquet_numbers.cpp src/table.cpp src/table_block.cpp src/table_file.cpp
  USES hodcart::loader hodcart::files hodcart::sources
  PRIVATE Arrow::arrow_shared Parquet::parquet_shared $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
