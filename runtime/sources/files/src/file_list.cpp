#include <hodcart/detail/file_list.hpp>

namespace hodcart::detail {

void FileList::add(const std::string& folder, std::string_view name) {
  if (folders_.empty() || folders_.back() != folder) folders_.push_back(folder);
  names_ += name;
  entries_.push_back({folders_.size() - 1, names_.size()});
}

std::string_view FileList::name(std::int64_t index) const {
  const std::size_t begin = index == 0 ? 0 : entries_[index - 1].name_end;
  return std::string_view(names_).substr(begin, entries_[index].name_end - begin);
}

FileVersion read_whole_file(const std::string& path,
                            c10::function_ref<std::span<char>(std::int64_t)> allocate) {
  return naming([&] { return path; },
                [&] {
                  const std::unique_ptr<const OpenFile> file = open_file(path);
                  file->read(0, allocate(file->version().size));
                  if (!file->is_current()) fail_changed("it changed while it was being read");
                  return file->version();
                });
}

}  // namespace hodcart::detail
