#include "table_file.hpp"

#include "columnar/formats.hpp"
#include "text/formats.hpp"

namespace hodcart::detail {
namespace {

using namespace std::string_view_literals;

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

/// Before its release 0.15, Arrow began a stream with the bare length of its schema.
bool is_old_arrow_stream(std::string_view start) {
  return start.size() >= 8 && start[0] % 4 == 0 && start.substr(3, 5) == "\0\x10\0\0\0"sv;
}

void refuse_other_formats(std::string_view start, const std::string& extension) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 10> refused{{
      {"PK\3\4", "a zip file or a workbook; unpack it, or save it as CSV"},
      {"\xd0\xcf\x11\xe0", "a workbook; save it as CSV"},
      {"\xff\xfe", "UTF-16 text; save it as UTF-8"},
      {"\xfe\xff", "UTF-16 text; save it as UTF-8"},
      {"FEA1", "in Feather's first format; write it again"},
      {"\x93NUMPY", "an array of NumPy's; read it with load, or with token_files"},
      {"SQLite format 3", "a database of SQLite's; export it as Parquet or CSV"},
      {"Obj\1", "Avro; export it as Parquet"},
      {"\x89HDF", "HDF5; export it as Parquet"},
      {"version https://git-lfs", "a pointer of Git LFS, not the data; run git lfs pull"},
  }};
  for (const auto& [magic, what] : refused) {
    if (start.starts_with(magic)) fail_unsupported("it is ", what);
  }
  if (start.starts_with("PARE") && extension == ".parquet") {
    fail_unsupported("it is encrypted Parquet");
  }
  if (is_one_of(extension, {".parquet", ".arrow", ".feather"})) {
    fail_damaged("it is not Parquet or Arrow IPC, but begins with ", quote(start.substr(0, 12)));
  }
  constexpr std::size_t tar_magic_at = 257;
  if (start.substr(std::min(tar_magic_at, start.size())).starts_with("ustar") &&
      start.find('\0') != start.npos) {
    fail_unsupported("it is a tar; unpack it, or read it with tar_shards");
  }
  if (const std::size_t nul = start.find('\0'); nul != start.npos) {
    fail_damaged(
        "it is not Parquet or Arrow IPC, and is no UTF-8 text either: it has a NUL at byte ", nul);
  }
}

bool looks_like_json(std::string_view start) {
  start = trimmed(start);
  if (start.starts_with('[')) start = trimmed(start.substr(1));
  if (!start.starts_with('{')) return false;
  start = trimmed(start.substr(1));
  return start.starts_with('"') || start.starts_with('}');
}

std::unique_ptr<TableFile> open_text(const FileRequest& opening) {
  Text text = opening.unpacker.text_of(opening.file);
  std::filesystem::path name = lowered(opening.file.path().filename().native());
  if (is_one_of(name.extension().native(), {".gz", ".zst", ".zstd", ".bz2", ".xz", ".lz4"})) {
    name = name.stem();
  }
  const std::string extension = name.extension();
  const std::string start = text.read(0, 4096);
  const bool is_columnar = start.starts_with("PAR1\x15") || start.starts_with("ARROW1\0"sv);
  if (is_columnar && text.is_compressed()) {
    fail_unsupported("it is Parquet or Arrow inside a compressed file; decompress it");
  }
  refuse_other_formats(start, extension);
  const std::optional<bool> has_lines = opening.request.options.lines;
  if (has_lines.value_or(false)) return open_lines(opening, std::move(text));
  if (is_one_of(extension, {".jsonl", ".ndjson", ".json"}) ||
      (extension != ".csv" && looks_like_json(start))) {
    return open_json(opening, std::move(text));
  }
  const bool is_named_as_table = is_one_of(extension, {".csv", ".tsv", ".tab", ".psv", ".data"});
  if (!has_lines && !is_named_as_table && is_plain_text(opening, text)) {
    return open_lines(opening, std::move(text));
  }
  return open_csv(opening, std::move(text), extension == ".csv");
}

}  // namespace

std::string TableFile::location_of(std::size_t part, std::int64_t row) const {
  for (std::size_t i = 0; i < part; ++i) row += parts[i].rows;
  return concat("row ", row);
}

std::unique_ptr<TableFile> open_table_file(const FileRequest& opening) {
  const File& file = opening.file;
  const std::string start = file.read(0, 8);
  if (start.starts_with("PAR1") && lowered(file.path().extension().native()) != ".csv") {
    return open_parquet(file, opening.request);
  }
  if (start.starts_with("ARROW1\0"sv)) return open_arrow_file(file, opening.request);
  if (start.starts_with("\xff\xff\xff\xff") || is_old_arrow_stream(start)) {
    return open_arrow_stream(file, opening.request);
  }
  return open_text(opening);
}

}  // namespace hodcart::detail
