#include "inputs.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>

#include <cmath>
#include <cstdio>
#include <fstream>
#include <memory>
#include <random>
#include <sstream>
#include <vector>
// It needs FILE to be declared first.
#include <jpeglib.h>

namespace scaling {
namespace {

void write_file(const Path& file, std::string_view bytes) {
  create_directories(file.parent_path());
  std::ofstream out(file, std::ios::binary);
  out.exceptions(std::ios::failbit | std::ios::badbit);
  out << bytes << std::flush;
}

// Waves under noise compress about as a photograph does.
std::string jpeg_of_waves(std::mt19937& random) {
  jpeg_compress_struct jpeg{};
  jpeg_error_mgr errors{};
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&jpeg, &bytes, &size);
  jpeg.image_width = 500;
  jpeg.image_height = 375;
  jpeg.input_components = 3;
  jpeg.in_color_space = JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, 90, TRUE);
  jpeg_start_compress(&jpeg, TRUE);
  const double wavelength = 20 + static_cast<double>(random() % 80);
  std::vector<JSAMPLE> row(std::size_t{3} * jpeg.image_width);
  while (jpeg.next_scanline < jpeg.image_height) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const double wave = std::sin(static_cast<double>(i + jpeg.next_scanline) / wavelength);
      row[i] = static_cast<JSAMPLE>(110 + 90 * wave + static_cast<double>(random() % 24));
    }
    JSAMPROW rows = row.data();
    jpeg_write_scanlines(&jpeg, &rows, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  const std::unique_ptr<unsigned char, decltype(&std::free)> owned(bytes, std::free);
  return {bytes, bytes + size};
}

}  // namespace

Path write_pictures(const Path& folder, std::int64_t count) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<std::string> pictures(std::min<std::int64_t>(count, 32));
  for (std::string& picture : pictures) picture = jpeg_of_waves(random);
  for (std::int64_t i = 0; i < count; ++i) {
    write_file(folder / fmt::format("{}/{}.jpg", i % 10, i), pictures[i % pictures.size()]);
  }
  return folder;
}

Path write_shard(const Path& file, const Path& pictures) {
  const std::unique_ptr<archive, decltype(&archive_write_free)> tar(archive_write_new(),
                                                                    archive_write_free);
  const auto require = [&](bool has_worked) {
    if (!has_worked) throw std::runtime_error("cannot write " + file.string());
  };
  archive_write_set_format_ustar(tar.get());
  require(archive_write_open_filename(tar.get(), file.c_str()) == ARCHIVE_OK);
  const auto add = [&](const Path& name, const std::string& bytes) {
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(),
                                                                              archive_entry_free);
    archive_entry_set_pathname(entry.get(), name.c_str());
    archive_entry_set_filetype(entry.get(), AE_IFREG);
    archive_entry_set_size(entry.get(), std::ssize(bytes));
    require(archive_write_header(tar.get(), entry.get()) == ARCHIVE_OK);
    require(archive_write_data(tar.get(), bytes.data(), bytes.size()) == std::ssize(bytes));
  };
  for (const auto& entry : std::filesystem::recursive_directory_iterator(pictures)) {
    if (!entry.is_regular_file()) continue;
    std::ostringstream bytes;
    bytes << std::ifstream(entry.path(), std::ios::binary).rdbuf();
    add(entry.path().filename(), bytes.str());
    add(entry.path().filename().replace_extension("cls"), entry.path().parent_path().filename());
  }
  require(archive_write_close(tar.get()) == ARCHIVE_OK);
  return file;
}

Path write_tokens(const Path& file, std::int64_t count) {
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed)
  std::vector<std::uint16_t> tokens(count);
  for (std::uint16_t& token : tokens) token = random() % 700 == 0 ? 0 : 1 + random() % 50'000;
  write_file(file, {reinterpret_cast<const char*>(tokens.data()), 2 * tokens.size()});
  return file;
}

Path write_table(const Path& file, std::int64_t rows) {
  constexpr int columns = 10;
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed)
  std::string text;
  for (std::int64_t row = -1; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) {
      text += row < 0 ? fmt::format("c{}", column) : fmt::format("0.{:06}", random() % 1'000'000);
      text += column + 1 < columns ? ',' : '\n';
    }
  }
  write_file(file, text);
  return file;
}

}  // namespace scaling
