#include "folders.hpp"

#include <fcntl.h>

namespace hodcart::detail {

std::vector<std::string> names_in_folder(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator next(folder, error); !error && next != end(next);
       next.increment(error)) {
    names.push_back(next->path().filename());
  }
  // NFS calls a folder stale once another machine has removed it.
  if (error && error != std::errc::no_such_file_or_directory && error.value() != ESTALE) {
    fail_system(printable(folder.native()), ": cannot list it: ", error.message());
  }
  return names;
}

bool make_folder(const std::filesystem::path& folder) {
  std::error_code error;
  const bool is_new = std::filesystem::create_directories(folder, error);
  if (error) fail_system(printable(folder.native()), ": cannot make it: ", error.message());
  return is_new;
}

Descriptor open_folder(const std::filesystem::path& folder) {
  return Descriptor(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

void flush_folder(const std::filesystem::path& folder) {
  const Descriptor opened = open_folder(folder);
  if (opened.is_open() && fsync(opened.get()) != 0 && errno != EINVAL) {
    fail_with_errno(printable(folder.native()) + ": cannot flush it to disk");
  }
}

std::optional<std::vector<std::int64_t>> numbers_in_name(std::string_view name, std::size_t count) {
  constexpr std::string_view digits = "0123456789";
  std::vector<std::int64_t> numbers;
  for (std::size_t first = name.find_first_of(digits); first != std::string_view::npos;) {
    const std::size_t end = name.find_first_not_of(digits, first);
    const auto number = parsed_as<std::int64_t>(name.substr(first, end - first));
    if (!number) return std::nullopt;
    numbers.push_back(*number);
    first = name.find_first_of(digits, end);
  }
  return numbers.size() == count ? std::optional(numbers) : std::nullopt;
}

}  // namespace hodcart::detail
