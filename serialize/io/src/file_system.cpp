#include <algorithm>
#include <hodcart/detail/file_system.hpp>
#include <hodcart/detail/remote.hpp>

#include "remote/stores.hpp"

namespace hodcart::detail {

bool is_address(std::string_view path) {
  const std::size_t scheme_end = path.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789");
  return scheme_end > 0 && scheme_end < path.size() && path.substr(scheme_end).starts_with("://");
}

const FileSystem& file_system_of(const std::string& path) {
  if (!is_address(path)) return local_files();
  for (const char* scheme : {"s3:", "hf:", "https:", "http:"}) {
    if (path.starts_with(scheme)) return remote::stores();
  }
  fail_unsupported(
      "an address begins with s3://, hf://, https:// or http://",
      path.starts_with("gs:") ? "; for Google's, use s3:// and set AWS_ENDPOINT_URL" : "");
}

std::filesystem::path path_below(const std::filesystem::path& folder,
                                 const std::filesystem::path& path) {
  std::string whole = public_path(is_address(path.native()) ? path : folder / path);
  const auto is_dots = [](const std::filesystem::path& part) {
    return part == "." || part == "..";
  };
  if (!is_address(whole) || is_address(path.native()) || std::ranges::none_of(path, is_dots))
    return whole;
  // A store would take the dots for a part of the key.
  const std::size_t key = whole.find('/', whole.find("://") + 3);
  return whole.substr(0, key) +
         std::filesystem::path(whole.substr(key)).lexically_normal().native();
}

std::unique_ptr<const OpenFile> open_file(const std::string& path) {
  return file_system_of(path).open(path);
}

FileStatus status_of(const std::string& path) { return file_system_of(path).status(path); }

FileVersion version_or_none(const std::string& path) try {
  return naming([&] { return path; }, [&] { return status_of(path).version; });
} catch (const Error& error) {
  if (error.kind() == ErrorKind::system) throw;
  return {};
}

bool is_folder(const std::string& path) { return status_of(path).kind == FileStatus::Kind::folder; }

std::vector<FolderEntry> list_folder(const std::string& folder) {
  std::vector<FolderEntry> entries = file_system_of(folder).list(folder);
  std::ranges::sort(entries, {}, &FolderEntry::name);
  return entries;
}

std::string absolute_path(const std::string& path) { return file_system_of(path).absolute(path); }

}  // namespace hodcart::detail
