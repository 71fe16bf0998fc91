#include "torch/reduce.hpp"

#include <ATen/ops/tensor.h>

#include "pickle/literals.hpp"
#include "tensor_data.hpp"
#include "torch/dtypes.hpp"

namespace hodcart::detail {

void TensorPickler::begin_call() {
  if (!subclass_.is_none()) write(std::exchange(subclass_, {}));
  op(Op::mark);
}

void TensorPickler::begin_call(std::string_view function) {
  global("torch._utils", function);
  begin_call();
}

void TensorPickler::end_call() {
  op(Op::tuple);
  op(Op::reduce);
}

void TensorPickler::write_no_hooks() {
  once(ordered_dict_, [&] { global("collections", "OrderedDict"); });
  op(Op::empty_tuple);
  op(Op::reduce);
}

TensorPickler::Known& TensorPickler::known(const c10::Storage& storage, const Compaction* part,
                                           at::ScalarType dtype) {
  const std::uint64_t bytes = part != nullptr ? part->bytes() : storage.nbytes();
  const bool has_class = !storage_class(dtype).empty() && bytes % c10::elementSize(dtype) == 0;
  const Known fresh{has_class ? dtype : at::kByte, {}};
  if (storage.use_count() == 1) return unshared_ = fresh;
  const void* identity =
      part != nullptr ? static_cast<const void*>(part) : storage.unsafeGetStorageImpl();
  return known_.try_emplace(identity, fresh).first->second;
}

void TensorPickler::write_id(const c10::Storage& storage, const Compaction* part, Known& known) {
  const auto spell = [&] {
    Source source{storage, part};
    op(Op::mark);
    once(storage_tag_, [&] { string("storage"); });
    once(storage_classes_[static_cast<std::size_t>(known.dtype)],
         [&] { global("torch", storage_class(known.dtype)); });
    string(std::to_string(dtypes_.size()));
    if (storage.device_type() == at::kCPU) {
      once(cpu_tag_, [&] { string("cpu"); });
    } else {
      string(storage.device().str());
    }
    integer(source.bytes() / c10::elementSize(known.dtype));
    if (format_ == Format::torch_legacy) op(Op::none);
    op(Op::tuple);
    op(Op::binpersid);
    dtypes_.push_back(known.dtype);
    saving_.add(std::move(source));
  };
  &known == &unshared_ ? spell() : once(known.id, spell);
}

void TensorPickler::write_storage(const TypedStorage& storage) {
  if (!storage.storage || storage.storage.device_type() == at::kMeta) {
    path_.refuse("is a storage with no data");
  }
  Known& entry = known(storage.storage, nullptr, storage.dtype);
  if (entry.dtype != storage.dtype) {
    path_.refuse("is a storage of ", dtype_name(storage.dtype),
                 ", but this format can record it only as ", dtype_name(entry.dtype));
  }
  write_id(storage.storage, nullptr, entry);
}

void TensorPickler::check_shape(const at::Tensor& tensor) const {
  if (const char* why_not = why_not_readable(tensor.sizes())) path_.refuse(why_not);
}

Placed TensorPickler::place(const at::Tensor& tensor) {
  check_shape(tensor);
  if (!lies_inside(tensor)) path_.refuse("reaches past its storage");
  return saving_.place(tensor);
}

void TensorPickler::write_view(const at::Tensor& tensor, const Placed& placed, Known& known) {
  write_id(tensor.storage(), placed.part, known);
  integer(placed.offset);
  integers(tensor.sizes());
  integers(placed.strides);
}

void TensorPickler::write_dense(const at::Tensor& tensor, const Placed& placed,
                                bool requires_grad) {
  Known& entry = known(tensor.storage(), placed.part, tensor.scalar_type());
  const bool names_dtype = entry.dtype != tensor.scalar_type();
  if (names_dtype && format_ == Format::torchscript) {
    path_.refuse("is ", dtype_name(tensor.scalar_type()),
                 " over a storage of another dtype, which torch::load cannot read");
  }
  // Python's _rebuild_tensor_v3 throws if it is told to require grad. This other function only sets
  // the flag, when the dtype and the device are already right.
  if (names_dtype && requires_grad) {
    begin_call("_rebuild_device_tensor_from_cpu_tensor");
    write_dense(tensor, placed, false);
    end_call();
    global("torch", dtype_name(tensor.scalar_type()));
    string(tensor.device().str());
    return boolean(true);
  }
  if (names_dtype) {
    begin_call("_rebuild_tensor_v3");
  } else {
    once(rebuild_v2_, [&] { global("torch._utils", "_rebuild_tensor_v2"); });
    begin_call();
  }
  write_view(tensor, placed, entry);
  boolean(requires_grad);
  write_no_hooks();
  if (names_dtype) global("torch", dtype_name(tensor.scalar_type()));
  if (tensor.is_conj() || tensor.is_neg()) {
    Dict flags;  // libtorch sets a flag if its key is there, whatever the value.
    if (tensor.is_conj()) flags.set("conj", true);
    if (tensor.is_neg()) flags.set("neg", true);
    write(flags);
  }
}

void TensorPickler::write_meta(const at::Tensor& tensor, bool requires_grad) {
  check_shape(tensor);
  begin_call("_rebuild_meta_tensor_no_storage");
  global("torch", dtype_name(tensor.scalar_type()));
  integers(tensor.sizes());
  integers(tensor.strides());
  boolean(requires_grad);
}

void TensorPickler::write_sparse(const at::Tensor& tensor, bool requires_grad) {
  if (tensor.sizes().size() > most_dimensions) check_shape(tensor);
  const std::vector<at::Tensor> parts = sparse_parts(tensor);
  const bool is_coalesced = tensor.is_sparse() && tensor.is_coalesced();
  try {
    check_sparse(tensor.layout(), parts, tensor.sizes(), is_coalesced);
  } catch (const c10::Error& error) {
    path_.refuse("is not a valid sparse tensor: ", printable(error.what_without_backtrace()));
  }
  begin_call("_rebuild_sparse_tensor");
  if (format_ == Format::torchscript) {
    if (!tensor.is_sparse()) path_.refuse("has a compressed layout, which torch::load cannot read");
    integer(static_cast<int>(tensor.layout()));
    integers(tensor.sizes());
    boolean(requires_grad);
    for (const at::Tensor& part : parts) write(part);
    return write_no_hooks();
  }
  write(Object("torch.serialization._get_layout", {sparse_layout_name(tensor.layout())}));
  op(Op::mark);
  for (const at::Tensor& part : parts) write(part);
  integers(tensor.sizes());
  if (tensor.is_sparse()) boolean(is_coalesced);
  op(Op::tuple);
}

void TensorPickler::write_quantized(const at::Tensor& tensor) {
  const Placed placed = place(tensor);
  Known& entry = known(tensor.storage(), placed.part, tensor.scalar_type());
  if (entry.dtype != tensor.scalar_type()) {
    path_.refuse("is quantized, and shares its storage with another dtype");
  }
  begin_call("_rebuild_qtensor");
  write_view(tensor, placed, entry);
  op(Op::mark);
  if (tensor.qscheme() == at::kPerTensorAffine) {
    global("torch", "per_tensor_affine");
    write(tensor.q_scale());
    integer(tensor.q_zero_point());
  } else {
    global("torch", "per_channel_affine");  // Floating zero points tell the other scheme.
    write(tensor.q_per_channel_scales());
    write(tensor.q_per_channel_zero_points());
    integer(tensor.q_per_channel_axis());
  }
  op(Op::tuple);
  boolean(false);
  write_no_hooks();
}

// (buffer, sizes, strides, offsets), where the buffer is all that is kept of the storage.
void TensorPickler::write_nested(const at::Tensor& tensor, bool requires_grad) {
  const std::vector<at::Tensor> components = nested_parts(tensor);
  if (components.empty()) path_.refuse("is a nested tensor of nothing, which Python cannot load");
  std::vector<std::int64_t> strides;
  std::vector<std::int64_t> offsets;
  const Compaction* part = nullptr;
  for (const at::Tensor& component : components) {
    const Placed placed = place(component);
    if (!offsets.empty() && placed.part != part) path_.refuse("changed while it was being saved");
    part = placed.part;
    strides.insert(strides.end(), placed.strides.begin(), placed.strides.end());
    offsets.push_back(placed.offset);
  }
  const std::int64_t count = Source{tensor.storage(), part}.bytes() / tensor.element_size();
  begin_call("_rebuild_nested_tensor");
  write_dense(contiguous_view_of(tensor.storage(), tensor.scalar_type(), {count}), {part, 0, {1}},
              requires_grad);
  end_call();
  write(tensor._nested_tensor_size());
  write(at::tensor(strides).view({std::ssize(components), components[0].dim()}));
  write(at::tensor(offsets));
}

// It leaves the call open, after its last argument.
void TensorPickler::write_bare(const at::Tensor& tensor, bool requires_grad) {
  const bool is_script = format_ == Format::torchscript;
  const char* why_not = why_not_dense(tensor);
  if (why_not == nullptr) return write_dense(tensor, place(tensor), requires_grad);
  if (tensor.defined()) {
    if (is_sparse_layout(tensor.layout())) return write_sparse(tensor, requires_grad);
    if (tensor.is_meta()) {
      if (!tensor.is_nested() && !tensor.is_quantized() && !is_script) {
        return write_meta(tensor, requires_grad);
      }
    } else if (tensor.is_quantized()) {
      return write_quantized(tensor);
    } else if (tensor.is_nested() && !is_script) {
      return write_nested(tensor, requires_grad);
    }
  }
  path_.refuse(why_not, ", so this format cannot hold it");
}

void TensorPickler::write_tensor(const Value& value) {
  const at::Tensor& tensor = held_tensor(value);
  const bool is_script = format_ == Format::torchscript;
  const bool requires_grad = tensor.defined() && tensor.requires_grad();
  const Value held = is_script ? Value() : extras_of(value);
  const ObjectNode* extras = held.is_none() ? nullptr : &object_node(held);
  if (extras != nullptr && !elements_of(extras->args).empty()) return write(extras->args[0]);

  // Python's spelling of a sparse tensor has no requires_grad, but a Parameter's does.
  if (!is_script &&
      (holds_parameter(value) || (requires_grad && is_sparse_layout(tensor.layout())))) {
    begin_call(extras == nullptr ? "_rebuild_parameter" : "_rebuild_parameter_with_state");
    write_bare(tensor, false);
    end_call();
    boolean(requires_grad);
    write_no_hooks();
  } else if (extras != nullptr) {
    global("torch._tensor", "_rebuild_from_type_v2");
    op(Op::mark);
    subclass_ = extras->callee.is_none()
                    ? make_object(ObjectNode::Form::name, "torch", "Tensor", Tuple())
                    : extras->callee;
    write_bare(tensor, requires_grad);
    op(Op::tuple);
  } else {
    write_bare(tensor, requires_grad);
  }
  if (extras != nullptr) write(extras->state);
  end_call();
}

}  // namespace hodcart::detail
