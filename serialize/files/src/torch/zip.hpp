#pragma once

// As much of zip (PKWARE's APPNOTE) as PyTorch's files need.
//
//     file      = record* directory [end64 locator] end
//     record    = local header, name, extra fields, data
//     directory = (central header, name, extra fields, comment)*

#include <boost/unordered/unordered_flat_map.hpp>

#include "formats.hpp"

namespace hodcart::detail {

struct ZipRecord {
  std::string_view name;
  std::uint64_t header_offset = 0;
  std::uint64_t stored_size = 0;
  std::uint64_t size = 0;
  std::uint32_t crc = 0;
  std::uint16_t method = 0;
};

/// Records are named without the top folder.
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
  /// Checked unless it is mapped.
  c10::Storage storage(const ZipRecord& record, std::size_t alignment);

 private:
  void read_directory();
  void seek_data(const ZipRecord& record);
  void inflate(const ZipRecord& record, void* into);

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
  explicit ZipWriter(Output& out) : out_(out) {}

  void add(std::string_view name, std::string_view bytes);
  void add_next_source(std::string_view name, Saving& saving);
  void finish();

 private:
  void add_header(std::string_view name, std::uint64_t size, std::uint32_t crc);

  Output& out_;
  Output directory_;
  std::uint64_t count_ = 0;
};

}  // namespace hodcart::detail
