#pragma once

// As much of zip (PKWARE's APPNOTE) as PyTorch's and NumPy's files need.
//
//     file      = record* directory [end64 locator] end
//     record    = local header, name, extra fields, data
//     directory = (central header, name, extra fields, comment)*

#include <boost/unordered/unordered_flat_map.hpp>

#include "formats.hpp"

namespace hodcart::detail {

struct ZipRecord {
  [[nodiscard]] bool is_compressed() const { return method != 0; }

  std::string_view name;
  std::uint64_t header_offset = 0;
  std::uint64_t stored_size = 0;
  std::uint64_t size = 0;
  std::uint32_t crc = 0;
  std::uint16_t method = 0;
};

bool is_zip(std::string_view start);

/// Records are named without the top folder, which is the one that has PyTorch's pickle.
class ZipReader {
 public:
  explicit ZipReader(Loading& loading);

  [[nodiscard]] std::size_t size() const { return records_.size(); }
  /// Without the top folder.
  [[nodiscard]] std::vector<std::string_view> names_under(std::string_view folder) const;
  /// Null if there is none.
  [[nodiscard]] const ZipRecord* find(std::string_view name) const;
  [[nodiscard]] const ZipRecord& require(std::string_view name);
  [[nodiscard]] std::size_t index_of(const ZipRecord& record) const {
    return &record - records_.data();
  }

  /// Always read and checked.
  std::string text(const ZipRecord& record);
  /// Its first bytes, up to `most` of them, unchecked.
  std::string start_of(const ZipRecord& record, std::size_t most);
  /// All that follows `start`, which came from `start_of`. Checked unless it is mapped.
  c10::Storage storage(const ZipRecord& record, std::size_t alignment, std::string_view start = {});

 private:
  void read_directory();
  void seek_data(const ZipRecord& record);
  void inflate(const ZipRecord& record, void* into);
  void inflate_start(const ZipRecord& record, std::string& start);

  Loading& loading_;
  std::string directory_;  // The names point into it.
  std::string_view top_;
  std::vector<ZipRecord> records_;
  std::size_t likely_next_ = 0;
  boost::unordered_flat_map<std::string_view, std::size_t> by_name_;
};

/// Stores each record whole, with its data aligned to 64 bytes.
class ZipWriter {
 public:
  ZipWriter(Output& out, std::string_view top_folder) : out_(out), top_folder_(top_folder) {}

  void add(std::string_view name, std::string_view bytes);
  /// The record has `start` before the source.
  void add_next_source(std::string_view name, Saving& saving, std::string_view start = {});
  void finish();

 private:
  void add_header(std::string_view name, std::uint64_t size, std::uint32_t crc);

  Output& out_;
  std::string_view top_folder_;
  Output directory_;
  std::uint64_t count_ = 0;
};

}  // namespace hodcart::detail
