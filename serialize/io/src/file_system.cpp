#include <algorithm>
#include <hodcart/detail/file_system.hpp>

namespace hodcart::detail {

const FileSystem& file_system_of(const std::string& path) {
  const std::size_t scheme_end = path.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789");
  const bool is_address =
      scheme_end > 0 && scheme_end < path.size() && path.compare(scheme_end, 3, "://") == 0;
  if (is_address) fail_unsupported("it is an address, but hodcart reads only local files");
  return local_files();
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
