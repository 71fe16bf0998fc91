// Joins the chunks of a `torch.distributed.checkpoint` folder, and nests its values as they were.

#include <ATen/TensorIterator.h>
#include <c10/core/InferenceMode.h>

#include <hodcart/detail/deferred.hpp>
#include <hodcart/detail/nodes.hpp>
#include <hodcart/detail/writer.hpp>

#include "about.hpp"
#include "sharded/metadata.hpp"
#include "zip.hpp"

namespace hodcart::detail {
namespace {

Value read_item(const StoredItem& item, const LoadOptions& options, Scratch* scratch = nullptr) {
  return about(item.file->path().filename(), [&] {
    try {
      Input input(item.file->path(), /*is_sparing=*/true);
      input.narrow(item.offset, item.bytes);
      if (!is_zip(input.peek(4))) {
        fail_damaged("it has no torch.save zip at byte ", item.offset,
                     ": it is damaged, or was saved with another serialization_format");
      }
      Value value = read_any(input, options, Reading::whole, scratch).value;
      item.file->check_unchanged();
      return value;
    } catch (const Error&) {
      item.file->check_unchanged();  // That would be the true cause.
      throw;
    }
  });
}

// `copy_` would start a team of libtorch's threads from each of ours.
void copy_on_this_thread(const at::Tensor& source, const at::Tensor& target) {
  const std::int64_t width = target.element_size();
  at::TensorIterator elements =
      at::TensorIteratorConfig().add_output(target).add_const_input(source).build();
  // The strides are the target's and the source's along a row, and then from row to row.
  const auto copy_rows = [&](char** data, const std::int64_t* strides, std::int64_t columns,
                             std::int64_t rows) {
    const std::int64_t together = strides[0] == width && strides[1] == width ? columns : 1;
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t column = 0; column < columns; column += together) {
        std::memcpy(data[0] + column * strides[0] + row * strides[2],
                    data[1] + column * strides[1] + row * strides[3], together * width);
      }
    }
  };
  elements.serial_for_each(copy_rows, {0, elements.numel()});
}

void read_chunk(const TensorChunk& chunk, const at::Tensor& whole, Scratch& spare) {
  std::int64_t first = 0;
  for (std::int64_t dim = 0; dim < whole.dim(); ++dim)
    first += chunk.offsets[dim] * whole.stride(dim);
  const at::Tensor box =
      view_of(whole.storage(), whole.scalar_type(), chunk.sizes, whole.strides(), first);

  // A chunk of whole rows is read straight into its place.
  Scratch in_place(borrowed_storage(box.mutable_data_ptr(), box.nbytes(), nullptr));
  const Value value =
      read_item(chunk.stored, {.device = at::kCPU}, box.is_contiguous() ? &in_place : &spare);
  const auto saved = value.as<at::Tensor>();
  if (why_not_dense(saved) != nullptr || saved.sizes() != box.sizes() ||
      saved.scalar_type() != box.scalar_type()) {
    fail_damaged("its chunk at ", at::IntArrayRef(chunk.offsets), " is ", describe(value),
                 ", but .metadata says ", describe(Value(box)));
  }
  const at::Tensor plain = saved.detach().resolve_conj().resolve_neg();
  const bool is_in_box = plain.storage().data() == box.const_data_ptr();
  if (is_in_box && plain.is_contiguous()) return;
  copy_on_this_thread(is_in_box ? plain.clone() : plain, box);
}

at::Tensor deferred_tensor(const ShardedEntry& entry, const std::string& subject) {
  const std::size_t width = c10::elementSize(entry.dtype);
  const std::uint64_t bytes = byte_count(element_count(entry.sizes), width);
  const auto join = [entry, subject, width](const c10::Storage& into) {
    const c10::InferenceMode ordinary_tensors(false);
    const at::Tensor whole = contiguous_view_of(into, entry.dtype, entry.sizes);
    std::uint64_t largest = 0;
    for (const TensorChunk& chunk : entry.chunks) {
      largest = std::max(largest, byte_count(element_count(chunk.sizes), width));
    }
    Scratch spare(largest);
    about(subject, [&] {
      for (const TensorChunk& chunk : entry.chunks) read_chunk(chunk, whole, spare);
    });
  };
  return contiguous_view_of(bytes == 0 ? allocate_storage(0) : deferred_storage(bytes, join),
                            entry.dtype, entry.sizes);
}

// A device gets the tensors a few at a time, so that the CPU never holds them all.
void read_tensors(std::span<at::Tensor> tensors, const LoadOptions& options, std::uint64_t total) {
  const c10::Device device = options.device.value_or(at::kCPU);
  const std::uint64_t most_at_once = device.is_cpu() ? total : 256 << 20;
  for (std::uint64_t done = 0; !tensors.empty();) {
    std::size_t count = 0;
    std::uint64_t bytes = 0;
    for (; count < tensors.size() && bytes <= most_at_once; ++count)
      bytes += tensors[count].nbytes();
    if (!device.is_meta()) {
      give_data(tensors.first(count), [&](std::uint64_t more) {
        if (options.progress) options.progress(done + more, total);
      });
    }
    for (at::Tensor& tensor : tensors.first(count)) tensor = tensor.to(device);
    tensors = tensors.subspan(count);
    done += bytes;
  }
}

/// Puts values at their keys, and makes the containers on the way.
class Nesting {
 public:
  // A list has holes where empty dicts were, since those are not saved.
  explicit Nesting(std::size_t entries) : spare_elements_(entries + (1 << 16)) {}

  void put(std::span<const Value> keys, const Value& value) {
    if (keys.empty() || keys.size() > max_nesting)
      fail_damaged("its path has ", keys.size(), " keys");
    Value container = root;
    for (; keys.size() > 1; keys = keys.subspan(1)) {
      const bool is_list = keys[1].kind() == Value::Kind::integer;
      container = insert(container, keys[0], is_list ? Value(List()) : Value(Dict())).first;
    }
    if (!insert(container, keys[0], value).second) fail_damaged("another entry has its path");
  }

  Dict root;

 private:
  /// What the container then has at the key, and whether it is the new value.
  std::pair<Value, bool> insert(const Value& container, const Value& key, const Value& value) {
    if (key.kind() != Value::Kind::integer) {
      auto dict = container.as<Dict>();
      if (const std::optional<Value> there = dict.get(key)) return {*there, false};
      dict.set(key, value);
      return {value, true};
    }
    auto list = container.as<List>();
    const auto index = key.as<std::int64_t>();
    while (std::ssize(list) <= index) {
      if (spare_elements_-- == 0) fail_damaged("its path has the index ", index);
      list.push_back({});
    }
    if (!list[index].is_none()) return {list[index], false};
    list.set(index, value);
    return {value, true};
  }

  std::size_t spare_elements_;
};

}  // namespace

Contents read_sharded_checkpoint(const std::filesystem::path& folder, const LoadOptions& options,
                                 Reading reading) {
  const c10::InferenceMode ordinary_tensors(false);
  check_device(options);
  const ShardedMetadata metadata = read_sharded_metadata(folder);

  // A deferred tensor is read after this call, whose caller would have named the folder.
  const std::string prefix = reading == Reading::whole ? "" : folder.native() + ": ";
  std::vector<at::Tensor> tensors;
  std::size_t keys = 0;
  for (const ShardedEntry& entry : metadata.entries) {
    if (!entry.plain) tensors.push_back(deferred_tensor(entry, prefix + quote(entry.name)));
    keys += entry.keys.size();
  }
  if (reading == Reading::whole) read_tensors(tensors, options, metadata.file_bytes);

  Nesting nesting(keys);
  for (auto tensor = tensors.begin(); const ShardedEntry& entry : metadata.entries) {
    about(quote(entry.name), [&] {
      nesting.put(entry.keys, entry.plain ? read_item(*entry.plain, {.device = options.device})
                                          : Value(*tensor++));
    });
  }
  return {.value = nesting.root,
          .format = Format::torch,
          .files = metadata.files,
          .file_bytes = metadata.file_bytes};
}

}  // namespace hodcart::detail
