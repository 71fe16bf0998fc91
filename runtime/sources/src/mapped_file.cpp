#include "mapped_file.hpp"

#include <sys/mman.h>

namespace hodcart::detail {

MappedFile::MappedFile(const std::filesystem::path& path) : SourceFile(path) {
  if (size() == 0) return;
  const Descriptor file = open();
  const void* first = mmap(nullptr, size(), PROT_READ, MAP_SHARED, file.get(), 0);
  if (first == MAP_FAILED) refuse("cannot map it: ", std::generic_category().message(errno));
  bytes_ = {static_cast<const char*>(first), static_cast<std::size_t>(size())};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

}  // namespace hodcart::detail
