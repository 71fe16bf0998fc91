// torch.save in PyTorch's first releases: a tar with these members, and "sys_info".
//
//     storages = a pickled count, (pickled (key, device, class), int64 count, elements)*,
//                a pickled list of views: (key, the whole's key, first element, count)
//     tensors  = a pickled count, (pickled (key, the storage's key, class), int32 dimensions,
//                4 unused bytes, int64 sizes*, int64 strides*, int64 offset)*
//     pickle   = the value, whose persistent ids are keys in decimal

#include <archive.h>
#include <archive_entry.h>

#include "formats.hpp"
#include "torch/arguments.hpp"
#include "torch/dtypes.hpp"
#include "torch/rebuild.hpp"

namespace hodcart::detail {
namespace {

/// Lists a tar through libarchive, which then reads only the headers.
class TarIndex {
 public:
  explicit TarIndex(Input& input) : input_(input) {
    const std::unique_ptr<archive, decltype(&archive_read_free)> tar(archive_read_new(),
                                                                     archive_read_free);
    if (!tar) throw std::bad_alloc();
    archive_read_support_format_tar(tar.get());
    int status = archive_read_open2(tar.get(), this, nullptr, read, skip, nullptr);
    archive_entry* entry = nullptr;
    while (status >= ARCHIVE_WARN &&
           (status = archive_read_next_header(tar.get(), &entry)) != ARCHIVE_EOF) {
      const char* name = status >= ARCHIVE_WARN ? archive_entry_pathname(entry) : nullptr;
      if (name != nullptr) starts_[name] = archive_filter_bytes(tar.get(), 0);
    }
    if (error_) std::rethrow_exception(error_);
    if (status != ARCHIVE_EOF) fail_damaged("it is a tar archive that is cut short or damaged");
    end_ = archive_filter_bytes(tar.get(), 0);
  }

  void seek(const std::string& member) const {
    const auto found = starts_.find(member);
    if (found == starts_.end())
      fail_unsupported("it is a tar archive, but not one from torch.save; unpack it first");
    input_.seek(found->second);
  }
  void seek_end() const { input_.seek(std::min(end_, input_.size())); }

 private:
  static la_ssize_t read(archive* /*tar*/, void* index, const void** data) noexcept {
    auto& self = *static_cast<TarIndex*>(index);
    try {
      const std::string_view block =
          self.input_.take(std::min<std::uint64_t>(self.input_.left(), 512));
      *data = block.data();
      return std::ssize(block);
    } catch (...) {
      self.error_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
  }

  static la_int64_t skip(archive* /*tar*/, void* index, la_int64_t wanted) noexcept {
    Input& input = static_cast<TarIndex*>(index)->input_;
    const std::uint64_t bytes = std::min<std::uint64_t>(wanted, input.left());
    input.skip(bytes);
    return bytes;
  }

  Input& input_;
  std::map<std::string, std::uint64_t> starts_;
  std::uint64_t end_ = 0;
  std::exception_ptr error_;
};

class TarHooks final : public TensorHooks {
 public:
  using TensorHooks::TensorHooks;

  Value next_pickle() { return read_pickle(loading_.input, loading_.budget, *this); }

  void read_storages() {
    for (auto left = next_pickle().as<std::int64_t>(); left > 0; --left) {
      const Value header = next_pickle();
      const std::optional<at::ScalarType> dtype = dtype_of_storage_class(global_name(header[2]));
      if (!dtype || at::isQIntType(*dtype))
        fail_unsupported("hodcart does not know the storage class ", quote(global_name(header[2])));
      const std::size_t width = c10::elementSize(*dtype);
      c10::Storage storage =
          loading_.storage(byte_count(loading_.input.number<std::int64_t>(), width), width);
      stored_[describe(header[0])] =
          TypedStorage{loading_.placed(std::move(storage), header[1].as<std::string>()), *dtype};
    }
    const Value views = next_pickle();
    for (const Value& view : elements_of(views)) {
      const auto [whole, dtype] = find(describe(view[1])).as<TypedStorage>();
      stored_[describe(view[0])] = TypedStorage{
          storage_view(whole, dtype, view[2].as<std::int64_t>(), view[3].as<std::int64_t>()),
          dtype};
    }
  }

  void read_tensors() {
    Input& input = loading_.input;
    for (auto left = next_pickle().as<std::int64_t>(); left > 0; --left) {
      const Value header = next_pickle();
      const auto dimensions = input.number<std::uint32_t>();
      if (dimensions > most_dimensions)
        fail_unsupported("a tensor has over ", most_dimensions, " dimensions");
      input.skip(4);
      Sizes sizes(dimensions);
      Sizes strides(dimensions);
      for (std::int64_t& size : sizes) size = input.number<std::int64_t>();
      for (std::int64_t& stride : strides) stride = input.number<std::int64_t>();
      if (dimensions == 0) sizes = strides = {0};  // That meant an empty tensor then.
      const auto offset = input.number<std::int64_t>();
      stored_[describe(header[0])] =
          header[1].is_none()
              ? allocate_empty(header[2])
              : checked_view(find(describe(header[1])).as<TypedStorage>(), sizes, strides, offset);
    }
  }

 private:
  // A module's class comes with its source, as (class, file, text).
  Value persistent(Arguments id) override {
    const Value& first = nth(id, 0);
    if (first.kind() == Value::Kind::object) return first;
    return find(first.kind() == Value::Kind::string ? held_text(first) : describe(first));
  }

  Value allocate_empty(const Value& type) {
    const ObjectNode* global = as_global(type);
    const std::optional<Value> empty = global == nullptr ? std::nullopt : allocate(*global, {});
    if (!empty) fail_damaged("it is damaged: a tensor is of the class ", describe(type));
    return *empty;
  }

  [[nodiscard]] Value find(const std::string& key) const {
    const auto found = stored_.find(key);
    if (found == stored_.end())
      fail_damaged("it is damaged: the tensor or storage ", quote(key), " is missing");
    return found->second;
  }

  boost::unordered_flat_map<std::string, Value> stored_;
};

}  // namespace

bool is_tar(std::string_view start) {
  return start.size() > 262 && start.substr(257).starts_with("ustar") && !is_legacy(start);
}

Value read_tar(Loading& loading) {
  const TarIndex tar(loading.input);
  TarHooks hooks(loading);
  tar.seek("storages");
  hooks.read_storages();
  tar.seek("tensors");
  hooks.read_tensors();
  tar.seek_end();
  refuse_more_values(loading.input);
  tar.seek("pickle");
  return hooks.next_pickle();
}

}  // namespace hodcart::detail
