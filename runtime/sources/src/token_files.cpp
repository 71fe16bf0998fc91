#include "token_files.hpp"

namespace hodcart {
namespace detail {

TokenFiles::TokenFiles(const std::vector<std::filesystem::path>& paths,
                       const TokenFileOptions& options) {
  if (paths.empty()) fail("token_files needs at least one file");
  std::string names;
  std::string contents;
  for (const std::filesystem::path& path : paths) {
    const TokenFile& file = *files_.emplace_back(open_token_file(path, options));
    token_starts_.push_back(token_count() + file.token_count());
    const std::string cutting = concat('/', file.token_count(), '/', file.cutting(), '/');
    names += file.file().name() + cutting;
    contents += file.digest() + cutting;
  }
  fingerprint_ = {concat(token_count(), " tokens in files ", digest_of(names)),
                  concat(token_count(), " tokens in files that hold ", digest_of(contents))};

  // One file may well lie within a single document, as long as another has the separator.
  const auto is_borne_out = [](const auto& file) {
    return file->token_count() > 0 && !file->may_have_other_dtype();
  };
  if (token_count() > 0 && std::ranges::none_of(files_, is_borne_out)) {
    files_.front()->file().refuse(
        "read as ", dtype_name(*options.dtype), ", no token is the separator ", *options.separator,
        "; give the dtype and separator that it was written with or, if these are they, set "
        "header_bytes = 0");
  }
}

const std::vector<std::int64_t>& TokenFiles::document_starts() const {
  std::call_once(is_counted_, [&] {
    document_starts_ = {0};
    for (const auto& file : files_)
      document_starts_.push_back(document_starts_.back() + file->documents());
  });
  return document_starts_;
}

std::int64_t TokenFiles::size() const { return document_starts().back(); }

std::pair<const TokenFile&, std::int64_t> TokenFiles::locate(std::int64_t index) const {
  const std::vector<std::int64_t>& starts = document_starts();
  check_index(index, starts.back());
  const auto start = std::ranges::upper_bound(starts, index) - 1;
  return {*files_[start - starts.begin()], index - *start};
}

std::string TokenFiles::name_of(std::int64_t index) const {
  const auto [file, number] = locate(index);
  return concat("document ", number, " of ", file.file().name());
}

std::int64_t TokenFiles::length(std::int64_t index, std::int64_t /*epoch*/) const {
  const auto [file, number] = locate(index);
  file.check();
  const LengthRange range = file.document(number);
  return range.end - range.begin;
}

bool TokenFiles::fill_range(Row& row, std::int64_t begin, std::int64_t end) const {
  if (!RowAccess::is_for(row, *this)) return false;
  const auto [file, number] = locate(row.index());
  file.check();
  const LengthRange range = file.document(number);
  end = std::clamp<std::int64_t>(end, 0, range.end - range.begin);
  begin = std::clamp<std::int64_t>(begin, 0, end);
  row.resize(0, end - begin);
  file.tokens()
      .from(range.begin + begin)
      .widen(end - begin, row.uninitialized_span<std::int64_t>(0).data());
  return true;
}

void TokenFiles::write(Row& row) const { fill_range(row, 0, token_count()); }

void TokenFiles::for_each_piece(LengthRange range, TakeTokens take) const {
  for (auto start = std::ranges::upper_bound(token_starts_, range.begin) - 1; *start < range.end;
       ++start) {
    const TokenFile& file = *files_[start - token_starts_.begin()];
    file.check();
    file.for_each_piece(
        {std::max(range.begin, *start) - *start, std::min(range.end, start[1]) - *start},
        [&](LengthRange piece, bool goes_on) {
          take(file.tokens().from(piece.begin), piece.end - piece.begin, goes_on);
        });
  }
}

}  // namespace detail

std::shared_ptr<Dataset> token_files(const std::vector<std::filesystem::path>& files,
                                     const TokenFileOptions& options) {
  return std::make_shared<detail::TokenFiles>(files, options);
}

}  // namespace hodcart
