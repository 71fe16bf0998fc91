#include "csv_header.hpp"

#include <arrow/csv/parser.h>

#include <set>

#include "csv_cells.hpp"
#include "text_file.hpp"

namespace hodcart::detail {
namespace {

struct Record {
  std::vector<std::string> cells;
  std::int64_t line = 0;
  std::size_t end = 0;
  bool has_spaces = true;
};

/// The first that are not blank, from that line on.
std::vector<Record> first_records(std::string_view text, bool is_whole_file, char delimiter,
                                  std::int64_t first_line) {
  constexpr std::size_t enough = 100;
  std::vector<Record> records;
  std::int64_t line = 1;
  for (std::size_t start = 0; start < text.size() && records.size() < enough;) {
    const std::string_view rest = text.substr(start);
    if (line < first_line || rest.front() == '\r' || rest.front() == '\n') {
      const std::size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
      start += end + (rest.substr(end).starts_with("\r\n") ? 2 : 1);
      ++line;
      continue;
    }
    arrow::csv::BlockParser parser(csv_dialect(delimiter), -1, -1, 1);
    std::uint32_t used = 0;
    const arrow::Status status =
        is_whole_file ? parser.ParseFinal(rest, &used) : parser.Parse(rest, &used);
    if (!status.ok() || parser.num_rows() == 0) break;
    Record record{{}, line, start += used};
    line += line_ends_in(rest.substr(0, used));
    expect_ok(
        parser.VisitLastRow([&](const std::uint8_t* bytes, std::uint32_t size, bool /*quoted*/) {
          if (!record.cells.empty() && size > 0 && bytes[0] != ' ') record.has_spaces = false;
          record.cells.emplace_back(bare({reinterpret_cast<const char*>(bytes), size}));
          return arrow::Status::OK();
        }));
    if (!std::ranges::all_of(record.cells, &std::string::empty))
      records.push_back(std::move(record));
  }
  return records;
}

/// The file under one delimiter.
struct Reading {
  /// The lowest is the likeliest.
  [[nodiscard]] auto rank() const {
    return std::tuple(!has_wanted, width < 2, misfits > 0, header_line());
  }
  [[nodiscard]] std::int64_t header_line() const { return records[header].line; }

  char delimiter = ',';
  std::vector<Record> records;
  std::size_t width = 0;
  std::size_t header = 0;
  bool has_wanted = false;
  std::int64_t misfits = 0;  // Rows of another width than the header.
};

std::size_t usual_width(const std::vector<Record>& records) {
  std::map<std::size_t, int> counts;
  for (const Record& record : records) ++counts[record.cells.size()];
  // Of those that are as usual, the one that comes last: titles come first.
  std::size_t usual = 0;
  for (const Record& record : records) {
    if (counts[record.cells.size()] >= counts[usual]) usual = record.cells.size();
  }
  return usual;
}

bool has_names(const Record& record, const std::vector<std::string>& wanted) {
  std::set<std::string> keys;
  for (const std::string& cell : record.cells) keys.insert(column_key(cell));
  return !wanted.empty() && std::ranges::all_of(wanted, [&](const std::string& name) {
    return keys.contains(column_key(name));
  });
}

// A spreadsheet pads a title to the table's width, and leaves most of its cells empty. A header
// names most of the columns that are in use, but pandas leaves the first without a name.
std::size_t first_below_titles(const std::vector<Record>& records, std::size_t width) {
  std::vector<bool> is_used(width);
  for (const Record& record : records) {
    for (std::size_t i = 0; i < width && record.cells.size() == width; ++i)
      is_used[i] = is_used[i] || !record.cells[i].empty();
  }
  const auto used = std::ranges::count(is_used, true);
  const auto found = std::ranges::find_if(records, [&](const Record& record) {
    const auto named = std::ssize(record.cells) - std::ranges::count(record.cells, "");
    return record.cells.size() == width &&
           (2 * named > used || (named + 1 == used && record.cells[0].empty()));
  });
  return found == records.end() ? 0 : found - records.begin();
}

Reading reading_of(std::vector<Record> records, char delimiter, const TableOptions& options) {
  Reading reading{delimiter, std::move(records)};
  const std::vector<std::string> wanted = wanted_names(options);
  const std::size_t usual = usual_width(reading.records);
  if (!options.names.empty()) {
    reading.has_wanted = usual == options.names.size();
  } else if (!options.header_line) {
    reading.header = first_below_titles(reading.records, usual);
  }
  if (options.names.empty()) {
    reading.has_wanted = has_names(reading.records[reading.header], wanted);
    for (std::size_t i = 0;
         i < reading.records.size() && !reading.has_wanted && !options.header_line; ++i) {
      reading.has_wanted = has_names(reading.records[i], wanted);
      if (reading.has_wanted) reading.header = i;
    }
  }
  reading.width = reading.records[reading.header].cells.size();
  reading.misfits =
      std::count_if(reading.records.begin() + reading.header, reading.records.end(),
                    [&](const Record& record) { return record.cells.size() != reading.width; });
  return reading;
}

void refuse_numbers_as_names(const Reading& reading, char decimal_point) {
  const auto is_number = [&](const std::string& cell) {
    const CellKind kind = kind_of(cell, decimal_point);
    return kind == CellKind::whole || kind == CellKind::fraction || kind == CellKind::like_number;
  };
  const Record& header = reading.records[reading.header];
  const auto number = std::ranges::find_if(header.cells, is_number);
  if (number == header.cells.end()) return;
  fail("line ", header.line, " should name the columns, but has the number ", quote(*number),
       "; if it does name them, set header_line = ", header.line,
       ", and if the file has no header, give `names`");
}

}  // namespace

arrow::csv::ParseOptions csv_dialect(char delimiter) {
  arrow::csv::ParseOptions dialect;
  dialect.delimiter = delimiter;
  dialect.newlines_in_values = true;
  expect_ok(dialect.Validate());
  return dialect;
}

CsvHeader find_header(std::string_view start, bool is_whole_file, const TableOptions& options) {
  if (options.header_line && *options.header_line < 1)
    fail("header_line counts from 1, so it cannot be ", *options.header_line);
  std::vector<Reading> readings;
  for (const char delimiter : options.delimiter ? std::string(1, *options.delimiter) : ",;\t|") {
    std::vector<Record> records =
        first_records(start, is_whole_file, delimiter, options.header_line.value_or(1));
    if (!records.empty()) readings.push_back(reading_of(std::move(records), delimiter, options));
  }
  if (readings.empty())
    fail("it has no line with the columns' names", is_whole_file ? "" : " in its first 16 MiB");
  std::ranges::stable_sort(readings, {}, &Reading::rank);
  const Reading& best = readings.front();
  if (readings.size() > 1 && best.width > 1 && best.misfits == 0 &&
      readings[1].rank() == best.rank()) {
    fail("both ", quote({&best.delimiter, 1}), " and ", quote({&readings[1].delimiter, 1}),
         " make a table of it, from line ", best.header_line(), "; set `delimiter`");
  }
  const Record& header = best.records[best.header];
  if (!options.names.empty())
    return {best.delimiter, options.names, header.has_spaces, options.header_line ? header.end : 0};
  if (!best.has_wanted && !options.header_line)
    refuse_numbers_as_names(best, options.decimal_point);
  return {best.delimiter, header.cells, header.has_spaces, header.end};
}

}  // namespace hodcart::detail
