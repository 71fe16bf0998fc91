#include "zip.hpp"

#include <libdeflate.h>
#include <zlib.h>

namespace hodcart::detail {
namespace {

using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;

constexpr u32 local_signature = 0x04034b50;
constexpr u32 central_signature = 0x02014b50;
constexpr u32 end_signature = 0x06054b50;
constexpr u32 end64_signature = 0x06064b50;
constexpr u32 locator_signature = 0x07064b50;
constexpr u64 local_bytes = 30;
constexpr u64 central_bytes = 46;
constexpr u64 end_bytes = 22;
constexpr u64 end64_bytes = 56;
constexpr u64 locator_bytes = 20;
constexpr u64 local_crc_offset = 14;
constexpr u64 central_crc_offset = 16;
constexpr u16 zip64_tag = 1;
constexpr u16 padding_tag = 'F' | 'B' << 8;
constexpr u16 stored = 0;
constexpr u16 deflated = 8;
constexpr u32 see_zip64 = 0xffffffff;
constexpr u64 most_inflation = 1032;  // Deflate can do no better.
constexpr u16 name_is_utf8 = 1 << 11;

void expect_signature(Input& input, u32 signature) {
  if (input.number<u32>() != signature)
    fail_damaged("it is damaged: a zip header is not where it should be");
}

u64 find_end(Input& input) {
  constexpr u64 longest_comment = 0xffff;
  const u64 start = input.size() - std::min(input.size(), end_bytes + longest_comment);
  input.seek(start);
  const std::string_view tail = input.take(input.left());
  const std::size_t found = tail.rfind("PK\5\6", tail.size() - end_bytes);
  if (tail.size() < end_bytes || found == std::string_view::npos) {
    fail_damaged(
        "it is cut short: it begins as a zip file, but the directory at the end is missing");
  }
  return start + found;
}

// A field that holds its largest value has its true one in the extra field, in this order.
void widen(ZipRecord& record, std::string_view extra_fields) {
  for (Input fields(extra_fields); fields.left() >= 4;) {
    const auto tag = fields.number<u16>();
    Input field(fields.take(fields.number<u16>()));
    if (tag != zip64_tag) continue;
    for (u64* number : {&record.size, &record.stored_size, &record.header_offset}) {
      if (*number == see_zip64) *number = field.number<u64>();
    }
  }
}

ZipRecord read_central_header(Input& directory) {
  ZipRecord record;
  expect_signature(directory, central_signature);
  directory.skip(4);
  if ((directory.number<u16>() & 1) != 0) fail_unsupported("it is an encrypted zip file");
  record.method = directory.number<u16>();
  directory.skip(4);
  record.crc = directory.number<u32>();
  record.stored_size = directory.number<u32>();
  record.size = directory.number<u32>();
  const auto [name, extra, comment] = directory.number<std::array<u16, 3>>();
  directory.skip(8);
  record.header_offset = directory.number<u32>();
  record.name = directory.take(name);
  widen(record, directory.take(extra));
  directory.skip(comment);
  return record;
}

// PyTorch writes 0 when it is told to compute no CRC.
void check_crc(const ZipRecord& record, u32 computed) {
  if (record.crc != 0 && record.crc != computed) {
    fail_damaged("it is damaged: the record ", quote(record.name), " has a CRC mismatch");
  }
}

u32 crc_of_both(std::string_view start, u32 rest_crc, u64 rest_bytes) {
  if (start.empty()) return rest_crc;
  return crc32_combine(libdeflate_crc32(0, start.data(), start.size()), rest_crc, rest_bytes);
}

}  // namespace

// One with no records begins with its end.
bool is_zip(std::string_view start) {
  return start.starts_with("PK\3\4") || start.starts_with("PK\5\6");
}

ZipReader::ZipReader(Loading& loading) : loading_(loading) {
  read_directory();
  // The top folder is the one with the pickle: archivers add others, such as __MACOSX.
  u64 claimed = 0;
  for (const ZipRecord& record : records_) {
    const std::size_t slash = record.name.find('/');
    if (top_.empty() && record.name.substr(slash + 1) == "data.pkl") {
      top_ = record.name.substr(0, slash + 1);
    }
    if (record.stored_size > loading.input.size() - claimed) {
      fail_damaged("it is damaged: its records claim more bytes than it has");
    }
    claimed += record.stored_size;
  }
  by_name_.reserve(records_.size());
  for (const ZipRecord& record : records_) {
    if (!record.name.starts_with(top_)) continue;
    if (!by_name_.emplace(record.name.substr(top_.size()), index_of(record)).second) {
      fail_damaged("it is damaged: it has two records named ", quote(record.name));
    }
  }
}

void ZipReader::read_directory() {
  Input& input = loading_.input;
  const u64 end = find_end(input);
  input.seek(end + 10);
  u64 count = input.number<u16>();
  u64 size = input.number<u32>();
  u64 offset = input.number<u32>();
  input.skip(std::min<u64>(input.number<u16>(), input.left()));
  refuse_more_values(input);

  // Offsets count from the start of an archive, so in one that follows another they fall short.
  u64 directory_end = end;
  if (end >= locator_bytes + end64_bytes) {
    input.seek(end - locator_bytes);
    if (input.number<u32>() == locator_signature) {
      directory_end = end - locator_bytes - end64_bytes;
      input.seek(directory_end);
      expect_signature(input, end64_signature);
      input.skip(28);
      count = input.number<u64>();
      size = input.number<u64>();
      offset = input.number<u64>();
    }
  }
  if (size <= directory_end && offset < directory_end - size) {
    refuse_several_values(concat("the last begins at byte ", directory_end - size - offset));
  }
  input.seek(offset);
  input.require(size);
  directory_.resize(size);
  input.read(directory_.data(), size);
  records_.reserve(std::min(count, size / central_bytes));
  for (Input directory{std::string_view(directory_)}; directory.left() > 0;) {
    records_.push_back(read_central_header(directory));
  }
}

std::vector<std::string_view> ZipReader::names_under(std::string_view folder) const {
  std::vector<std::string_view> names;
  for (const ZipRecord& record : records_) {
    if (record.name.starts_with(top_) && record.name.substr(top_.size()).starts_with(folder)) {
      names.push_back(record.name.substr(top_.size()));
    }
  }
  return names;
}

const ZipRecord* ZipReader::find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : &records_[found->second];
}

// Records are mostly asked for in the file's order, and the index would miss the cache for each.
const ZipRecord& ZipReader::require(std::string_view name) {
  const ZipRecord* record = &records_[likely_next_ < records_.size() ? likely_next_ : 0];
  if (!record->name.starts_with(top_) || record->name.substr(top_.size()) != name) {
    record = find(name);
  }
  if (record == nullptr) fail_damaged("it is damaged: the record ", quote(name), " is missing");
  likely_next_ = index_of(*record) + 1;
  return *record;
}

void ZipReader::seek_data(const ZipRecord& record) {
  if (record.method != stored && record.method != deflated) {
    fail_unsupported("the record ", quote(record.name), " is compressed with zip method ",
                     record.method, ", but only deflate can be read");
  }
  if (record.method == stored ? record.size != record.stored_size
                              : record.size / most_inflation > record.stored_size) {
    fail_damaged("it is damaged: the record ", quote(record.name), " claims ", record.size,
                 " bytes in ", record.stored_size);
  }
  Input& input = loading_.input;
  input.seek(record.header_offset);
  expect_signature(input, local_signature);
  input.skip(local_bytes - 8);
  const auto [name, extra] = input.number<std::array<u16, 2>>();
  input.skip(name + extra);
  input.require(record.stored_size);
}

void ZipReader::inflate(const ZipRecord& record, void* into) {
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!inflater) throw std::bad_alloc();
  const std::string_view packed = loading_.input.take(record.stored_size);
  if (record.size > 0 && libdeflate_deflate_decompress(inflater.get(), packed.data(), packed.size(),
                                                       into, record.size, nullptr) != 0) {
    fail_damaged("it is damaged: the record ", quote(record.name), " does not inflate");
  }
}

// libdeflate inflates only whole streams.
void ZipReader::inflate_start(const ZipRecord& record, std::string& start) {
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> open(&stream, inflateEnd);
  stream.next_out = reinterpret_cast<Bytef*>(start.data());
  stream.avail_out = start.size();
  int status = Z_OK;
  for (u64 left = record.stored_size; stream.avail_out > 0 && left > 0 && status == Z_OK;) {
    std::string packed(loading_.input.take(std::min<u64>(left, 512)));
    left -= packed.size();
    stream.next_in = reinterpret_cast<Bytef*>(packed.data());
    stream.avail_in = packed.size();
    status = ::inflate(&stream, Z_NO_FLUSH);
  }
  if (status == Z_MEM_ERROR) throw std::bad_alloc();
  if (stream.avail_out > 0) {
    fail_damaged("it is damaged: the record ", quote(record.name), " does not inflate");
  }
}

std::string ZipReader::start_of(const ZipRecord& record, std::size_t most) {
  seek_data(record);
  std::string start(std::min<u64>(most, record.size), '\0');
  if (record.method == deflated) {
    inflate_start(record, start);
  } else {
    loading_.input.read(start.data(), start.size());
  }
  return start;
}

std::string ZipReader::text(const ZipRecord& record) {
  seek_data(record);
  loading_.budget.charge(record.size);
  std::string bytes(record.size, '\0');
  if (record.method == deflated) {
    inflate(record, bytes.data());
  } else {
    loading_.input.read(bytes.data(), bytes.size());
  }
  check_crc(record, libdeflate_crc32(0, bytes.data(), bytes.size()));
  return bytes;
}

c10::Storage ZipReader::storage(const ZipRecord& record, std::size_t alignment,
                                std::string_view start) {
  seek_data(record);
  const u64 bytes = record.size - start.size();
  if (record.method == deflated) {
    c10::Storage storage = allocate_storage(record.size);
    inflate(record, storage.mutable_data());
    check_crc(record, libdeflate_crc32(0, storage.data(), record.size));
    if (!start.empty()) {
      auto* first = static_cast<char*>(storage.mutable_data());
      std::memmove(first, first + start.size(), bytes);
      storage.set_nbytes(bytes);
    }
    loading_.report(record.stored_size);
    return storage;
  }
  loading_.input.skip(start.size());
  std::optional<u32> crc;
  c10::Storage storage = loading_.storage(bytes, alignment, record.crc == 0 ? nullptr : &crc);
  if (crc) check_crc(record, crc_of_both(start, *crc, bytes));
  return storage;
}

void ZipWriter::add_header(std::string_view name, u64 size, u32 crc) {
  constexpr u64 alignment = 64;
  constexpr u16 first_of_january_1980 = 0x21;  // A fixed date makes equal values equal files.
  constexpr u16 wide_local_bytes = 20;
  constexpr u16 wide_central_bytes = 28;
  const u64 offset = out_.position();
  const bool is_wide = size >= see_zip64;
  const bool is_far = is_wide || offset >= see_zip64;
  const u16 version = is_far ? 45 : 20;
  const auto name_bytes = static_cast<u16>(top_folder_.size() + name.size());
  const bool is_ascii = std::ranges::all_of(name, [](char byte) { return (byte & 0x80) == 0; });
  const u16 flags = is_ascii ? 0 : name_is_utf8;

  const u16 extra = (is_wide ? wide_local_bytes : 0) + 4;
  const u16 padding = -(offset + local_bytes + name_bytes + extra) % alignment;
  const u32 local_size = is_wide ? see_zip64 : size;
  out_.numbers(local_signature, version, flags, stored, u16{0}, first_of_january_1980, crc,
               local_size, local_size, name_bytes, static_cast<u16>(extra + padding));
  out_.write(top_folder_);
  out_.write(name);
  if (is_wide) out_.numbers(zip64_tag, u16{wide_local_bytes - 4}, size, size);
  out_.numbers(padding_tag, padding);
  static constexpr std::array<char, alignment> zeros{};
  out_.write({zeros.data(), padding});

  const u32 central_size = is_far ? see_zip64 : size;
  directory_.numbers(central_signature, version, version, flags, stored, u16{0},
                     first_of_january_1980, crc, central_size, central_size, name_bytes,
                     is_far ? wide_central_bytes : u16{0}, u16{0}, u16{0}, u16{0}, u32{0},
                     is_far ? see_zip64 : static_cast<u32>(offset));
  directory_.write(top_folder_);
  directory_.write(name);
  if (is_far) directory_.numbers(zip64_tag, u16{wide_central_bytes - 4}, size, size, offset);
  ++count_;
}

void ZipWriter::add(std::string_view name, std::string_view bytes) {
  add_header(name, bytes.size(), libdeflate_crc32(0, bytes.data(), bytes.size()));
  out_.write(bytes);
}

// The CRC is known only once the data has been written.
void ZipWriter::add_next_source(std::string_view name, Saving& saving, std::string_view start) {
  const u64 local = out_.position();
  const u64 central = directory_.position();
  const u64 source_bytes = saving.next_bytes();
  add_header(name, start.size() + source_bytes, 0);
  out_.write(start);
  const u32 crc = crc_of_both(start, saving.write_next(), source_bytes);
  const auto bytes = std::bit_cast<std::array<char, sizeof(crc)>>(crc);
  out_.patch(local + local_crc_offset, {bytes.data(), bytes.size()});
  directory_.patch(central + central_crc_offset, {bytes.data(), bytes.size()});
}

void ZipWriter::finish() {
  const u64 offset = out_.position();
  const u64 size = directory_.position();
  out_.write(directory_.release());
  if (count_ >= 0xffff || offset + size >= see_zip64) {
    out_.numbers(end64_signature, u64{44}, u16{45}, u16{45}, u32{0}, u32{0}, count_, count_, size,
                 offset);
    out_.numbers(locator_signature, u32{0}, offset + size, u32{1});
  }
  const auto count = static_cast<u16>(std::min<u64>(count_, 0xffff));
  out_.numbers(end_signature, u16{0}, u16{0}, count, count,
               static_cast<u32>(std::min<u64>(size, see_zip64)),
               static_cast<u32>(std::min<u64>(offset, see_zip64)), u16{0});
}

}  // namespace hodcart::detail
