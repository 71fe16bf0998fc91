#include <boost/unordered/unordered_flat_map.hpp>
#include <cstring>
#include <hodcart/detail/compaction.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/names.hpp>
#include <hodcart/detail/nodes.hpp>
#include <hodcart/detail/tensor_checks.hpp>
#include <hodcart/detail/tensor_parts.hpp>
#include <hodcart/detail/writer.hpp>

#include "message.hpp"

namespace hodcart::detail::ipc {
namespace {

using Kind = Value::Kind;

[[noreturn]] void throw_too_long() {
  fail_unsupported("a message may take ", most_message_bytes >> 20,
                   " MiB apart from its tensors' data; send long text or bytes as a tensor");
}

class Output {
 public:
  void number(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes.push_back(static_cast<char>(value | 0x80));
    bytes.push_back(static_cast<char>(value));
  }
  void tag(Tag tag) { bytes.push_back(static_cast<char>(tag)); }
  template <class T>
  void fixed(T value) {
    append({reinterpret_cast<const char*>(&value), sizeof(value)});
  }
  void numbers(at::IntArrayRef values) {
    for (const std::int64_t value : values) number(value);
  }
  void text(std::string_view value) {
    number(value.size());
    append(value);
  }
  void append(std::string_view more) {
    if (bytes.size() + more.size() > most_message_bytes) throw_too_long();
    bytes.append(more.begin(), more.end());
  }
  [[nodiscard]] std::string_view view() const { return {bytes.data(), bytes.size()}; }

  decltype(Encoded::bytes) bytes;
};

/// Numbers addresses in the order of their coming. A few need no allocation.
class Numbering {
 public:
  [[nodiscard]] std::optional<std::size_t> find(const void* address) const {
    const auto* early = std::ranges::find(first_, address);
    if (early != first_.end()) return early - first_.begin();
    const auto late = rest_.find(address);
    return late == rest_.end() ? std::nullopt : std::optional(late->second);
  }
  void add(const void* address) {
    if (first_.size() < few) return first_.push_back(address);
    rest_.emplace(address, few + rest_.size());
  }

 private:
  static constexpr std::size_t few = 8;
  c10::SmallVector<const void*, few> first_;
  boost::unordered_flat_map<const void*, std::size_t> rest_;
};

class Encoder {
 public:
  explicit Encoder(std::optional<Handoff> mode) : mode_(mode) {}

  Encoded run(const Value& root) {
    write(root);
    Encoded message;
    for (const Source& source : sources_) message.parts.push_back(place(source));
    Output views;
    for (const View& view : views_) {
      const at::Tensor& tensor = view.tensor;
      views.number(view.source);
      views.number(static_cast<std::uint64_t>(tensor.scalar_type()));
      views.number((tensor.is_conj() ? conjugate_bit : 0) | (tensor.is_neg() ? negative_bit : 0));
      views.number(view.placement ? view.placement->offset : tensor.storage_offset());
      views.number(tensor.dim());
      views.numbers(tensor.sizes());
      views.numbers(view.placement ? at::IntArrayRef(view.placement->strides) : tensor.strides());
    }
    Output all;
    all.fixed(static_cast<std::uint32_t>(sources_.size()));
    all.bytes.append(sources_.size() * sizeof(Reference), '\0');
    all.text(views.view());
    all.append(out_.view());
    message.bytes = std::move(all.bytes);
    return message;
  }

 private:
  struct Source {
    c10::Storage storage;
    bool is_whole = false;
    c10::SmallVector<std::size_t, 2> views{};
  };
  struct View {
    at::Tensor tensor;
    std::size_t source;
    std::optional<Compaction::Placement> placement{};
  };
  struct Step {
    const Value* key;  // Null for an index.
    std::size_t index;
  };

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    std::string name;
    for (const auto& [key, index] : path_) name = joined(name, key_text(key ? *key : Value(index)));
    fail_unsupported(name.empty() ? "the value" : quote(name), ' ', parts...);
  }

  void write_at(Step step, const Value& value) {
    path_.push_back(step);
    write(value);
    path_.pop_back();
  }

  void write(const Value& value) {
    switch (value.kind()) {
      case Kind::none:
        return out_.tag(Tag::none);
      case Kind::boolean:
        return out_.tag(value.as<bool>() ? Tag::yes : Tag::no);
      case Kind::integer:
        out_.tag(Tag::integer);
        return out_.fixed(held_integer(value));
      case Kind::real:
        out_.tag(Tag::real);
        return out_.fixed(value.as<double>());
      case Kind::string:
      case Kind::bytes:
        out_.tag(value.kind() == Kind::string ? Tag::string : Tag::bytes);
        return out_.text(held_text(value));
      case Kind::storage:
        return write_storage(value.as<TypedStorage>());
      case Kind::tensor:
        if (holds_parameter(value) || has_extras(value)) {
          out_.tag(Tag::marked);
          out_.number(holds_parameter(value) ? 1 : 0);
          one_level_down(depth_, [&] { write(extras_of(value)); });
        }
        return write_tensor(held_tensor(value));
      case Kind::hash:
      case Kind::vec:
      case Kind::atomic_counter:
        refuse("is ", describe(value.kind()),
               ", which processes cannot share; send its contents as ",
               value.kind() == Kind::hash  ? "a Dict"
               : value.kind() == Kind::vec ? "a List"
                                           : "an integer");
      default:
        if (write_known(identity_of(value))) return;
        one_level_down(depth_, [&] { write_container(value); });
    }
  }

  bool write_known(const void* identity) {
    const std::optional<std::size_t> index = made_.find(identity);
    if (!index) return false;
    out_.tag(Tag::known);
    out_.number(*index);
    return true;
  }

  void write_elements(Tag tag, const std::vector<Value>& elements) {
    out_.tag(tag);
    out_.number(elements.size());
    for (std::size_t i = 0; i < elements.size(); ++i) write_at({nullptr, i}, elements[i]);
  }

  void write_container(const Value& value) {
    if (out_.bytes.size() > most_message_bytes) throw_too_long();
    const void* identity = identity_of(value);
    if (value.kind() == Kind::tuple) {
      write_elements(Tag::tuple, elements_of(value));
      const std::optional<std::size_t> index = made_.find(identity);
      if (!index) made_.add(identity);
      return out_.number(index ? *index + 1 : 0);
    }
    made_.add(identity);
    if (value.kind() == Kind::list) return write_elements(Tag::list, elements_of(value));
    if (value.kind() == Kind::dict) {
      const auto dict = value.as<Dict>();
      out_.tag(Tag::dict);
      out_.number(ordered_dict_parts(dict).is_ordered ? 1 : 0);
      out_.number(dict.size());
      for (const auto& [key, element] : dict) {
        write(key);
        write_at({&key, 0}, element);
      }
      return write(ordered_dict_parts(dict).attributes);
    }
    auto& object = object_node(value);
    out_.tag(Tag::object);
    out_.number(static_cast<std::uint64_t>(object.form));
    out_.text(object.module);
    out_.text(object.name);
    for (const Value* part : object.parts()) write(*part);
  }

  void refuse_device(c10::Device device) const {
    if (device.is_cpu()) return;
    refuse("is on the device ", device, ", and only CPU memory can pass between processes; ",
           device.is_meta() ? "send a CPU tensor, or just its sizes" : "send x.cpu()");
  }

  std::size_t source_of(const c10::Storage& storage) {
    if (const auto index = storages_.find(storage.unsafeGetStorageImpl())) return *index;
    if (mode_ == Handoff::share && block_of(storage) == nullptr) {
      refuse("is not in shared memory, so it cannot be shared; make it with hodcart::shared_empty ",
             "or hodcart::to_shared, or send it without share()");
    }
    storages_.add(storage.unsafeGetStorageImpl());
    sources_.push_back({storage});
    return sources_.size() - 1;
  }

  void write_storage(const TypedStorage& typed) {
    if (!typed.storage || typed.dtype >= at::ScalarType::Undefined) {
      refuse("is a storage with no data or no dtype");
    }
    refuse_device(typed.storage.device());
    const std::size_t source = source_of(typed.storage);
    sources_[source].is_whole = true;
    out_.tag(Tag::storage);
    out_.number(source);
    out_.number(static_cast<std::uint64_t>(typed.dtype));
  }

  void add_view(const at::Tensor& tensor) {
    if (const char* why_not = why_not_readable(tensor.sizes())) refuse(why_not);
    if (!lies_inside(tensor)) refuse("reaches past its storage");
    const std::size_t index = source_of(tensor.storage());
    Source& source = sources_[index];
    source.is_whole = source.is_whole || needs_whole_storage(tensor);
    source.views.push_back(views_.size());
    views_.push_back({tensor, index});
  }

  /// The receiver reads all of these, so they may not stand for more elements than they have.
  void add_read_view(const at::Tensor& tensor) {
    add_view(tensor.is_non_overlapping_and_dense() ? tensor : tensor.contiguous());
  }

  void write_tensor(const at::Tensor& tensor) {
    if (!tensor.defined()) return out_.tag(Tag::undefined);
    if (write_known(tensor.unsafeGetTensorImpl())) return;
    refuse_device(tensor.device());
    made_.add(tensor.unsafeGetTensorImpl());
    const char* why_not = why_not_dense(tensor);
    if (why_not == nullptr) {
      out_.tag(Tag::dense);
      add_view(tensor);
    } else if (is_sparse_layout(tensor.layout())) {
      write_sparse(tensor);
    } else if (tensor.is_nested()) {
      const std::vector<at::Tensor> components = nested_parts(tensor);
      if (components.empty()) refuse("is a nested tensor of nothing, which cannot be sent");
      out_.tag(Tag::nested);
      out_.number(components.size());
      for (const at::Tensor& component : components) add_view(component);
    } else if (tensor.is_quantized()) {
      write_quantized(tensor);
    } else {
      refuse(why_not, ", so it cannot be sent");
    }
    out_.number(tensor.requires_grad() ? 1 : 0);
  }

  void write_sparse(const at::Tensor& tensor) {
    if (tensor.sizes().size() > most_dimensions) refuse(why_not_readable(tensor.sizes()));
    const std::vector<at::Tensor> parts = sparse_parts(tensor);
    const bool is_coalesced = tensor.is_sparse() && tensor.is_coalesced();
    try {
      check_sparse(tensor.layout(), parts, tensor.sizes(), is_coalesced);
    } catch (const c10::Error& error) {
      refuse("is not a valid sparse tensor: ", printable(error.what_without_backtrace()));
    }
    out_.tag(Tag::sparse);
    out_.number(static_cast<std::uint64_t>(tensor.layout()));
    out_.number(is_coalesced ? 1 : 0);
    out_.number(tensor.dim());
    out_.numbers(tensor.sizes());
    for (const at::Tensor& indices : std::span(parts).first(parts.size() - 1)) {
      add_read_view(indices);
    }
    add_view(parts.back());
  }

  void write_quantized(const at::Tensor& tensor) {
    add_view(tensor);
    if (tensor.qscheme() == at::kPerTensorAffine) {
      out_.tag(Tag::per_tensor);
      out_.fixed(tensor.q_scale());
      return out_.fixed(tensor.q_zero_point());
    }
    out_.tag(Tag::per_channel);
    out_.number(tensor.q_per_channel_axis());
    add_read_view(tensor.q_per_channel_scales());
    add_read_view(tensor.q_per_channel_zero_points());
  }

  static Encoded::Part copy_of(const void* data, std::uint64_t bytes) {
    Encoded::Part part{new_block(bytes), bytes};
    if (bytes > 0) std::memcpy(part.block->data, data, bytes);
    return part;
  }

  /// A copy has only what the message's views reach.
  Encoded::Part place(const Source& source) {
    const c10::Storage& storage = source.storage;
    if (mode_ != Handoff::copy && block_of(storage) != nullptr) {
      return {hold_block(storage), storage.nbytes()};
    }
    if (source.is_whole) return copy_of(storage.data(), storage.nbytes());
    if (View& only = views_[source.views[0]];
        source.views.size() == 1 && only.tensor.is_contiguous()) {
      only.placement = {0, at::DimVector(only.tensor.strides())};
      return copy_of(only.tensor.const_data_ptr(), only.tensor.nbytes());
    }

    std::vector<at::Tensor> tensors;
    for (const std::size_t view : source.views) tensors.push_back(views_[view].tensor);
    const Compaction compaction(storage, tensors);
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      views_[source.views[i]].placement = compaction.placement(i);
    }
    Encoded::Part part{new_block(compaction.bytes()), compaction.bytes()};
    compaction.copy_to(flat_view_of(borrowed_storage(part.block->data, part.bytes, {}), at::kByte));
    return part;
  }

  const std::optional<Handoff> mode_;
  Output out_;
  Numbering made_;
  Numbering storages_;
  c10::SmallVector<Source, 4> sources_;
  c10::SmallVector<View, 4> views_;
  c10::SmallVector<Step, 8> path_;
  int depth_ = 0;
};

}  // namespace

void Encoded::set_reference(char* message, std::size_t index, const Reference& reference) {
  std::memcpy(message + sizeof(std::uint32_t) + index * sizeof(reference), &reference,
              sizeof(reference));
}

void Encoded::spill_if_long() {
  if (bytes.size() <= sizeof(Slot::data)) return;
  spill = {new_block(bytes.size()), bytes.size()};
  std::memcpy(spill.block->data, bytes.data(), bytes.size());
}

Encoded encode(const Value& value, std::optional<Handoff> mode) { return Encoder(mode).run(value); }

}  // namespace hodcart::detail::ipc
