#include "csv_header.hpp"

#include <hodcart/detail/text.hpp>
#include <set>

#include "../column_names.hpp"
#include "csv_titles.hpp"

namespace hodcart::detail {
namespace {

/// The first that are not blank, from that line on.
std::vector<SampledRecord> first_records(std::string_view text, bool is_whole_file,
                                         const CsvDialect& dialect, std::int64_t first_line) {
  constexpr std::size_t enough = 100;
  CsvScanner scanner(text, dialect, is_whole_file, 1);
  while (scanner.line() < first_line && scanner.offset() < text.size()) scanner.skip_line();
  std::vector<SampledRecord> records;
  bool follows_blank = false;
  std::vector<std::string_view> cells;
  for (CsvRecord shape; records.size() < enough && scanner.next(shape, cells); cells.clear()) {
    SampledRecord record{shape, {}, scanner.offset(), follows_blank};
    const std::string_view line = shape.text.substr(0, shape.text.find_first_of("\r\n"));
    CsvScanner unquoted(line, {dialect.delimiter, '\0'}, true, 1);
    if (CsvRecord plain; shape.fault != CsvRecord::Fault::none) unquoted.next(plain, cells);
    for (const std::string_view cell : cells) record.cells.emplace_back(bare(cell));
    follows_blank = record.filled() == 0;
    if (!follows_blank) records.push_back(std::move(record));
  }
  return records;
}

/// Whether a space follows every delimiter that something follows, and that is outside quotes.
/// Below the header a quote may follow instead, since most readers know it only there.
bool has_spaces(std::span<const SampledRecord> records, const CsvDialect& dialect) {
  bool has_any = false;
  for (const SampledRecord& record : records) {
    const std::string_view text = record.shape.text;
    bool is_in_quotes = false;
    for (std::size_t i = 0; i + 1 < text.size(); ++i) {
      if (text[i] == dialect.quote) is_in_quotes = !is_in_quotes;
      if (is_in_quotes || text[i] != dialect.delimiter || text[i + 1] == dialect.delimiter)
        continue;
      if (text[i + 1] == dialect.quote && &record != &records.front()) continue;
      if (text[i + 1] != ' ') return false;
      has_any = true;
    }
  }
  return has_any;
}

/// The file under one dialect.
struct Reading {
  /// The lowest is the likeliest.
  [[nodiscard]] auto rank() const {
    return std::tuple(!has_wanted, width < 2, misfits > 0, table().front().shape.line);
  }
  /// From the header on.
  [[nodiscard]] std::span<const SampledRecord> table() const {
    return std::span(records).subspan(titles.count);
  }

  CsvDialect dialect;
  std::vector<SampledRecord> records;
  Titles titles{};
  std::size_t width = 0;  // Of most records, or else of the header.
  bool has_wanted = false;
  std::int64_t misfits = 0;  // Rows of another width than the header, or with a stray quote.
};

std::size_t usual_width(const std::vector<SampledRecord>& records) {
  std::map<std::size_t, int> counts;
  for (const SampledRecord& record : records) ++counts[record.cells.size()];
  // Of those that are as usual, the one that comes last: titles come first.
  std::size_t usual = 0;
  for (const SampledRecord& record : records) {
    if (counts[record.cells.size()] >= counts[usual]) usual = record.cells.size();
  }
  return usual;
}

bool has_names(const SampledRecord& record, const std::vector<std::string>& wanted) {
  if (wanted.empty()) return false;
  std::set<std::string> keys;
  for (const std::string& cell : record.cells) keys.insert(column_key(cell));
  return std::ranges::all_of(
      wanted, [&](const std::string& name) { return keys.contains(column_key(name)); });
}

void choose_header(Reading& reading, std::size_t usual, const CsvSample& sample) {
  const TableOptions& options = sample.options;
  const auto is_wanted = [&](const SampledRecord& record) {
    return has_names(record, sample.wanted);
  };
  if (!options.header_line) {
    reading.titles = find_titles(reading.records, usual, sample.format);
  }
  reading.has_wanted = is_wanted(reading.table().front());
  if (!reading.has_wanted && !options.header_line) {
    const auto named = std::ranges::find_if(reading.records, is_wanted);
    reading.has_wanted = named != reading.records.end();
    if (reading.has_wanted) reading.titles.count = named - reading.records.begin();
  }
  if (reading.has_wanted) reading.titles.are_ambiguous = false;
}

Reading reading_of(std::vector<SampledRecord> records, const CsvDialect& dialect,
                   const CsvSample& sample) {
  const TableOptions& options = sample.options;
  Reading reading{dialect, std::move(records)};
  const std::size_t usual = usual_width(reading.records);
  if (options.names.empty()) {
    choose_header(reading, usual, sample);
  } else {
    reading.has_wanted = usual == options.names.size();
  }
  const std::span<const SampledRecord> table = reading.table();
  const auto count_of = [&](std::size_t width) {
    return std::ranges::count_if(table, [&](const SampledRecord& record) {
      return record.cells.size() == width && record.shape.fault == CsvRecord::Fault::none;
    });
  };
  reading.width = 2 * count_of(usual) > std::ssize(table) ? usual : table.front().cells.size();
  reading.misfits = std::ssize(table) - count_of(table.front().cells.size());
  return reading;
}

CsvDialect checked_dialect(char delimiter, const TableOptions& options) {
  const CsvDialect dialect{delimiter, options.quote.value_or('"'), options.escape.value_or('\0')};
  std::set<char> used{'\r', '\n'};
  for (const char letter : {dialect.delimiter, dialect.quote, dialect.escape}) {
    if (delimiter == '\0' || (letter != '\0' && !used.insert(letter).second)) {
      fail("delimiter, quote and escape must differ from each other and from the ends of lines");
    }
  }
  return dialect;
}

std::optional<Reading> reading_in(const CsvDialect& dialect, const CsvSample& sample) {
  std::vector<SampledRecord> records = first_records(sample.text, sample.is_whole_file, dialect,
                                                     sample.options.header_line.value_or(1));
  if (records.empty()) return std::nullopt;
  return reading_of(std::move(records), dialect, sample);
}

/// Unless the options ask for spaces, only numbers show that words in a line are cells.
bool is_aligned_table(const Reading& reading, const CsvSample& sample) {
  if (reading.width < 2 || reading.misfits > 0) return false;
  if (sample.options.delimiter) return true;
  std::size_t cells = 0;
  std::size_t numbers = 0;
  for (const SampledRecord& record : reading.table().subspan(reading.table().size() > 1 ? 1 : 0)) {
    cells += record.cells.size();
    for (const std::string& cell : record.cells)
      numbers += sample.format.kind_of(cell) == CellKind::number;
  }
  return 2 * numbers > cells;
}

/// The likeliest is first.
std::vector<Reading> readings_of(const CsvSample& sample) {
  const TableOptions& options = sample.options;
  std::vector<Reading> readings;
  for (const char delimiter : options.delimiter ? std::string(1, *options.delimiter) : ",;\t|") {
    if (!options.delimiter && (delimiter == options.quote || delimiter == options.escape)) continue;
    // A quote may follow a space only if spaces follow all delimiters, which the records then show.
    CsvDialect dialect = checked_dialect(delimiter, options);
    for (const bool is_spaced : {true, false}) {
      dialect.has_spaces = is_spaced;
      std::optional<Reading> reading = reading_in(dialect, sample);
      if (!reading || (is_spaced && !has_spaces(reading->table(), dialect))) continue;
      readings.push_back(std::move(*reading));
      break;
    }
  }
  std::ranges::stable_sort(readings, {}, &Reading::rank);
  if (readings.empty() || options.delimiter.value_or(' ') != ' ' || options.escape) return readings;

  CsvDialect spaces = checked_dialect(' ', options);
  spaces.is_aligned = true;
  std::optional<Reading> aligned = reading_in(spaces, sample);
  if (!aligned || !is_aligned_table(*aligned, sample)) return readings;
  // A few tabs among the spaces also make a table, but a narrower one.
  const Reading& best = readings.front();
  const bool is_finer = !options.delimiter && aligned->has_wanted == best.has_wanted &&
                        best.dialect.delimiter == '\t' && aligned->width > 2 * best.width;
  if (aligned->rank() < best.rank() || is_finer)
    readings.insert(readings.begin(), std::move(*aligned));
  return readings;
}

Reading likeliest_reading(const CsvSample& sample) {
  std::vector<Reading> readings = readings_of(sample);
  if (readings.empty()) {
    fail_damaged("it has no line with the columns' names",
                 sample.is_whole_file ? "" : " in its first 16 MiB");
  }
  const Reading& best = readings.front();
  if (readings.size() > 1 && !best.dialect.is_aligned && best.width > 1 && best.misfits == 0 &&
      readings[1].rank() == best.rank()) {
    fail("both ", quote({&best.dialect.delimiter, 1}), " and ",
         quote({&readings[1].dialect.delimiter, 1}), " make a table of it, from line ",
         best.table().front().shape.line, "; set `delimiter`");
  }
  return std::move(readings.front());
}

/// The header's width, or a larger one that all rows have although their last cells are empty.
std::size_t row_width_in(std::span<const SampledRecord> table) {
  const std::size_t named = table.front().cells.size();
  const std::size_t width = table.back().cells.size();
  const auto ends_in_empty_cells = [&](const SampledRecord& row) {
    return row.cells.size() == width &&
           std::ranges::all_of(std::span(row.cells).subspan(named), &std::string::empty);
  };
  return width > named && std::ranges::all_of(table.subspan(1), ends_in_empty_cells) ? width
                                                                                     : named;
}

}  // namespace

bool looks_like_table(const CsvSample& sample) {
  const std::vector<Reading> readings = readings_of(sample);
  if (readings.empty()) return false;
  const Reading& best = readings.front();
  const std::span<const SampledRecord> table = best.table();
  if (10 * best.misfits > std::ssize(table)) return false;
  if (best.has_wanted || is_proven_header(table, sample.format))
    return best.width > 1 || best.titles.count == 0;
  const bool may_be_prose = best.dialect.has_spaces && best.dialect.delimiter != '\t';
  return best.width > 1 && table.size() > 1 && !may_be_prose;
}

CsvHeader find_header(const CsvSample& sample) {
  const TableOptions& options = sample.options;
  if (options.header_line && *options.header_line < 1)
    fail("header_line counts from 1, so it cannot be ", *options.header_line);
  const Reading best = likeliest_reading(sample);
  const std::span<const SampledRecord> table = best.table();
  const SampledRecord& header = table.front();
  if (!options.names.empty())
    return {best.dialect, options.names, options.names.size(),
            options.header_line ? header.end : 0};
  if (header.shape.fault != CsvRecord::Fault::none) refuse_quotes(header.shape, best.dialect);
  if (best.titles.are_ambiguous) {
    fail("line ", header.shape.line, " has ", header.filled(), " of the ", best.width,
         " cells of the rows below, so it may be a title or the header; set header_line to the "
         "line that names the columns, or give `names`");
  }
  if (!best.has_wanted && !options.header_line) refuse_row_as_header(table, sample.format);
  return {best.dialect, header.cells, row_width_in(table), header.end};
}

}  // namespace hodcart::detail
