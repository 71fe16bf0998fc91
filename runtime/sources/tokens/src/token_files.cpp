#include "token_files.hpp"

#include <hodcart/detail/each_file.hpp>
#include <hodcart/detail/patterns.hpp>
#include <hodcart/detail/provenance.hpp>
#include <set>

namespace hodcart {
namespace detail {
namespace {

// A pattern or a folder gives both files of a Megatron pair, which are one set of tokens.
std::vector<std::filesystem::path> find_token_files(
    const std::vector<std::filesystem::path>& paths) {
  const FileSearch search{
      "token_files", {".json", ".jsonl", ".pkl", ".txt", ".yaml", ".yml", ".model", ".py", ".log"}};
  if (paths.empty()) return find_files(paths, search);
  std::vector<std::filesystem::path> all;
  for (const std::filesystem::path& given : paths) {
    const std::filesystem::path path = given_path(given);
    const bool is_prefix =
        !is_pattern(path) && version_or_none(path.native() + ".idx") != FileVersion();
    const std::vector<std::filesystem::path> found =
        is_prefix && is_folder(path) ? std::vector<std::filesystem::path>{path.native() + ".idx"}
                                     : find_files({path}, search);
    const std::set<std::filesystem::path> names(found.begin(), found.end());
    std::ranges::copy_if(found, std::back_inserter(all), [&](std::filesystem::path file) {
      return file.extension() != ".bin" || !names.contains(file.replace_extension(".idx"));
    });
  }
  return all;
}

}  // namespace

TokenFiles::TokenFiles(const std::vector<std::filesystem::path>& patterns,
                       const TokenFileOptions& options) {
  const std::vector<std::filesystem::path> paths = find_token_files(patterns);
  files_.resize(paths.size());
  std::vector<std::string> digests(paths.size());
  for_each_file(
      paths.size(),
      [&](std::size_t i) {
        files_[i] = open_token_file(paths[i], options);
        digests[i] = files_[i]->digest();
      },
      {}, threads_to_open(paths.front()));
  std::string names;
  std::string contents;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    const TokenFile& file = *files_[i];
    token_starts_.push_back(token_count() + file.token_count());
    const std::string cutting = concat('/', file.token_count(), '/', file.cutting(), '/');
    names += file.file().name() + cutting;
    contents += digests[i] + cutting;
  }
  fingerprint_ = {concat(token_count(), " tokens in files ", digest_of(names)),
                  concat(token_count(), " tokens in files that hold ", digest_of(contents))};

  // One file may well lie within a single document, as long as another has the separator.
  const auto is_borne_out = [](const auto& file) {
    return file->token_count() > 0 && !file->may_have_other_dtype();
  };
  if (token_count() > 0 && std::ranges::none_of(files_, is_borne_out)) {
    refuse_file(
        files_.front()->file(), ErrorKind::argument, "read as ", dtype_name(*options.dtype),
        ", no token is the separator ", *options.separator,
        "; give the dtype and separator that it was written with or, if these are they, set "
        "header_bytes = 0");
  }
}

const std::vector<std::int64_t>& TokenFiles::document_starts() const {
  std::call_once(is_counted_, [&] {
    for_each_file(files_.size(), [&](std::size_t i) { static_cast<void>(files_[i]->documents()); });
    document_starts_ = {0};
    for (const auto& file : files_)
      document_starts_.push_back(document_starts_.back() + file->documents());
  });
  return document_starts_;
}

std::vector<File> TokenFiles::files() const {
  std::vector<File> all;
  for (const auto& file : files_) std::ranges::copy(file->files(), std::back_inserter(all));
  return all;
}

void TokenFiles::add_provenance(Provenance& provenance) const {
  provenance.recipe.add(fingerprint_.by_content);
  for (const auto& file : files_) provenance.recipe.add(file->tokens().dtype);
  for (const File& file : files()) provenance.add_file(file);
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

bool TokenFiles::write_range(Row& row, LengthRange wanted) const {
  const auto [file, number] = locate(row.index());
  file.check();
  const LengthRange range = file.document(number);
  const auto end = std::clamp<std::int64_t>(wanted.end, 0, range.end - range.begin);
  const auto begin = std::clamp<std::int64_t>(wanted.begin, 0, end);
  row.resize(0, end - begin);
  file.tokens_in({range.begin + begin, range.begin + end})
      .widen(end - begin, row.uninitialized_span<std::int64_t>(0).data());
  return true;
}

void TokenFiles::write(Row& row) const { write_range(row, {0, token_count()}); }

void TokenFiles::for_each_part(LengthRange range,
                               c10::function_ref<void(const TokenFile&, LengthRange)> use) const {
  for (auto start = std::ranges::upper_bound(token_starts_, range.begin) - 1; *start < range.end;
       ++start) {
    use(*files_[start - token_starts_.begin()],
        {std::max(range.begin, *start) - *start, std::min(range.end, start[1]) - *start});
  }
}

void TokenFiles::for_each_piece(LengthRange range, TakeTokens take) const {
  for_each_part(range, [&](const TokenFile& file, LengthRange part) {
    file.check();
    // The last token's target lies after the range.
    const TokenView tokens =
        file.tokens_in({part.begin, std::min(part.end + 1, file.token_count())});
    file.for_each_piece(part, [&](LengthRange piece, bool goes_on) {
      take(tokens.from(piece.begin - part.begin), piece.end - piece.begin, goes_on);
    });
  });
}

void TokenFiles::fetch_tokens(LengthRange range, Fetching& fetching) const {
  for_each_part(range, [&](const TokenFile& file, LengthRange part) {
    file.fetch_ahead({part.begin, part.end + 1}, fetching);
  });
}

void TokenFiles::fetch_ahead(std::int64_t index, std::int64_t /*epoch*/, Fetching& fetching) const {
  const auto [file, number] = locate(index);
  file.fetch_ahead(file.document(number), fetching);
}

}  // namespace detail

std::shared_ptr<Dataset> token_files(const std::vector<std::filesystem::path>& files,
                                     const TokenFileOptions& options) {
  return std::make_shared<detail::TokenFiles>(files, options);
}

}  // namespace hodcart
