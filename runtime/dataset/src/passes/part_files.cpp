#include "part_files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <hodcart/detail/file_system.hpp>
#include <hodcart/detail/hashing.hpp>
#include <hodcart/detail/npy_header.hpp>

namespace hodcart::detail {
/// One .npy file, whose first size is still open.
struct ArrayLayout {
  [[nodiscard]] std::int64_t row_bytes() const {
    return c10::multiply_integers(row_shape) * static_cast<std::int64_t>(c10::elementSize(dtype));
  }
  // Every header has the same length, so that the last can take the place of the first.
  [[nodiscard]] std::string header(std::int64_t rows) const {
    constexpr std::size_t length_at = 8;
    std::vector<std::int64_t> shape{std::numeric_limits<std::int64_t>::max()};
    shape.insert(shape.end(), row_shape.begin(), row_shape.end());
    const std::string longest = npy_header_for(dtype, shape, /*is_fortran_order=*/false);
    shape.front() = rows;
    std::string text = npy_header_for(dtype, shape, /*is_fortran_order=*/false);
    text.insert(text.size() - 1, longest.size() - text.size(), ' ');
    return text.replace(length_at, 2, longest, length_at, 2);
  }

  std::string name;
  at::ScalarType dtype = at::kLong;
  std::vector<std::int64_t> row_shape{};
};

namespace {

constexpr std::size_t indices_array = 0;
constexpr std::size_t skipped_array = 1;
constexpr std::size_t first_field_array = 2;

/// A field's name stays text: it cannot leave the folder, or be taken for another file's.
std::string file_stem(const std::string& field) {
  constexpr std::size_t longest = 200;
  std::string stem;
  for (const char letter : field) {
    const bool is_plain = std::isalnum(letter, std::locale::classic()) || letter == '_' ||
                          letter == '-' || (letter == '.' && !stem.empty());
    stem += is_plain ? std::string(1, letter)
                     : fmt::format("%{:02X}", static_cast<unsigned char>(letter));
  }
  return stem.size() <= longest ? stem : '%' + Hasher().add(field).text();
}

/// NumPy lacks bfloat16 and the like, so it gets their bits.
at::ScalarType stored_dtype(const CheckedField& field) {
  if (npy_holds(field.dtype)) return field.dtype;
  if (field.width == 1) return at::kByte;
  return field.width == 2 ? at::kUInt16 : at::kUInt32;
}

std::vector<ArrayLayout> layouts_of(const Schema& schema) {
  std::vector<ArrayLayout> layouts{{"@index.npy"}, {"@skipped.npy"}};
  for (const CheckedField& field : schema.fields()) {
    const std::string stem = file_stem(field.name);
    layouts.push_back({stem + ".npy", stored_dtype(field)});
    if (field.extent != Extent::fixed) {
      layouts.push_back({stem + "@extents.npy", at::kLong, {std::ssize(field.shape) + 1}});
    } else if (field.channels_last) {
      layouts.back().row_shape = {field.shape[1], field.shape[2], field.shape[0]};
    } else {
      layouts.back().row_shape = field.shape;
    }
  }
  return layouts;
}

struct MappedArray {
  std::string_view bytes;
  std::int64_t rows = 0;
};

MappedArray map_array(const File& file, const ArrayLayout& layout) {
  const std::string_view all = file.map();
  if (!is_npy(all)) fail_damaged("it is no .npy file");
  const NpyHeader header = read_npy_header(all);
  const std::int64_t rows = header.shape.empty() ? -1 : header.shape.front();
  std::int64_t bytes = 0;
  if (rows < 0 || !all.starts_with(layout.header(rows)) ||
      __builtin_mul_overflow(rows, layout.row_bytes(), &bytes) ||
      std::cmp_not_equal(bytes, all.size() - header.bytes)) {
    fail_damaged("it is not the array that was stored");
  }
  return {all.substr(header.bytes), rows};
}

}  // namespace

bool is_part_file(const Schema& schema, const std::string& name) {
  return std::ranges::count(layouts_of(schema), name, &ArrayLayout::name) > 0;
}

std::size_t part_file_count(const Schema& schema) { return layouts_of(schema).size(); }

/// A wide table has more files than a process may have open, so none stays open.
class PartWriter::Array {
 public:
  Array(const std::filesystem::path& folder, ArrayLayout layout)
      : layout_(std::move(layout)), path_(folder / layout_.name), pending_(layout_.header(0)) {}

  void append(std::string_view bytes, std::int64_t rows) {
    constexpr std::size_t worth_a_write = 256 << 10;
    rows_ += rows;
    if (pending_.size() + bytes.size() < worth_a_write) {
      pending_.append(bytes);
      return;
    }
    const Descriptor file = open_to_write();
    write(file, std::exchange(pending_, {}));
    write(file, bytes);
    start_writing_back(file);
  }

  void finish() {
    const Descriptor file = open_to_write();
    write(file, std::exchange(pending_, {}));
    write_exactly(file, 0, layout_.header(rows_));
    start_writing_back(file);
  }

  void put_on_disk() const {
    if (fdatasync(open_to_write().get()) != 0 && errno != EINVAL)
      fail_with_errno("cannot write it");
  }

 private:
  [[nodiscard]] Descriptor open_to_write() const {
    Descriptor file(open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, DEFFILEMODE));
    if (!file.is_open()) fail_with_errno("cannot write it");
    return file;
  }

  void write(const Descriptor& file, std::string_view bytes) {
    check_file_size(written_ + bytes.size(), file_size_limit(), "cannot write it");
    write_exactly(file, written_, bytes);
    written_ += bytes.size();
  }

  // The disk then works while the next examples are computed, and the last wait is short.
  static void start_writing_back(const Descriptor& file) {
    sync_file_range(file.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
  }

  ArrayLayout layout_;
  std::filesystem::path path_;
  std::string pending_;
  std::uint64_t written_ = 0;
  std::int64_t rows_ = 0;
};

PartWriter::PartWriter(const std::filesystem::path& part, std::shared_ptr<const Schema> schema)
    : part_(part),
      unfinished_(concat(part.native(), ".unfinished-", unique_name())),
      schema_(std::move(schema)),
      elements_(schema_->size()) {
  for (ArrayLayout& layout : layouts_of(*schema_))
    arrays_.emplace_back(unfinished_, std::move(layout));
  if (mkdir(unfinished_.c_str(), ACCESSPERMS) != 0) fail_with_errno("cannot write it");
}

PartWriter::~PartWriter() {
  CacheEntry::remove_files(unfinished_, [](const std::string&) { return true; });
}

void PartWriter::add(PassChunk& chunk) {
  const ExampleBlock& results = *chunk.part.results;
  arrays_[indices_array].append(chunk.part.indices.bytes(), results.rows);
  for (const SkippedExample& failure : chunk.failures) {
    arrays_[skipped_array].append(
        {reinterpret_cast<const char*>(&failure.index), sizeof(failure.index)}, 1);
  }
  auto array = arrays_.begin() + first_field_array;
  for (std::size_t i = 0; i < schema_->size(); ++i) {
    const CheckedField& field = (*schema_)[i];
    const BlockMemory& values = results.columns[i].values;
    const BlockMemory& extents = results.columns[i].extents;
    if (field.extent == Extent::fixed) {
      (array++)->append(values.bytes(), results.rows);
      continue;
    }
    auto* ends = reinterpret_cast<std::int64_t*>(extents.data());
    for (std::int64_t row = 0; row < results.rows; ++row) {
      ends[row * (field.shape.size() + 1)] += elements_[i];
    }
    const std::int64_t elements = values.size() / static_cast<std::int64_t>(field.width);
    elements_[i] += elements;
    (array++)->append(values.bytes(), elements);
    (array++)->append(extents.bytes(), results.rows);
  }
}

// Without the wait for the disk, a power cut could leave files of the right size and other bytes.
void PartWriter::commit() {
  for (Array& array : arrays_) array.finish();
  for (const Array& array : arrays_) array.put_on_disk();
  if (rename(unfinished_.c_str(), part_.c_str()) != 0 && errno != ENOTEMPTY && errno != EEXIST) {
    fail_with_errno("cannot write it");
  }
}

std::optional<StoredPart> open_part(const std::filesystem::path& part,
                                    const std::shared_ptr<const Schema>& schema) try {
  const auto results = std::make_shared<ExampleBlock>(schema);
  std::vector<MappedArray> arrays;
  for (const ArrayLayout& layout : layouts_of(*schema)) {
    arrays.push_back(map_array(results->mapped.emplace_back(part / layout.name), layout));
  }
  results->rows = arrays[indices_array].rows;
  results->columns.clear();
  auto array = arrays.begin() + first_field_array;
  for (const CheckedField& field : schema->fields()) {
    const MappedArray values = *array++;
    const MappedArray extents =
        field.extent == Extent::fixed ? MappedArray{{}, values.rows} : *array++;
    if (extents.rows != results->rows) return std::nullopt;
    results->columns.push_back({BlockMemory(values.bytes), BlockMemory(extents.bytes)});
  }
  return StoredPart{{results, BlockMemory(arrays[indices_array].bytes)},
                    arrays[skipped_array].rows};
} catch (const Error& error) {
  if (error.kind() == ErrorKind::system) throw;
  return std::nullopt;
}

}  // namespace hodcart::detail
