#include <ATen/Context.h>
#include <ATen/ops/stack.h>

#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/row_access.hpp>
#include <hodcart/torch_dataset.hpp>

namespace hodcart::detail {
namespace {

at::Tensor defined(const at::Tensor& tensor, const std::string& name) {
  if (!tensor.defined()) fail("its ", name, " is an undefined tensor");
  return tensor;
}

std::string type_of(const at::Tensor& tensor) {
  return concat(dtype_name(tensor.scalar_type()), ' ', tensor.sizes());
}

/// Puts libtorch's generator back as it was.
class GeneratorGuard {
 public:
  GeneratorGuard() {
    const std::lock_guard lock(generator_.mutex());
    state_ = generator_.get_state();
  }
  GeneratorGuard(const GeneratorGuard&) = delete;
  GeneratorGuard& operator=(const GeneratorGuard&) = delete;
  ~GeneratorGuard() {  // NOLINT(bugprone-exception-escape): its own state is valid.
    const std::lock_guard lock(generator_.mutex());
    generator_.set_state(state_);
  }

 private:
  at::Generator generator_ = at::globalContext().defaultGenerator(at::kCPU);
  at::Tensor state_;
};

}  // namespace

void keep_apart(Members& members) {
  for (at::Tensor& member : members) {
    const bool is_alone = member.defined() && member.has_storage() && member.use_count() == 1 &&
                          member.storage().use_count() == 1 && member.storage().resizable();
    if (member.defined() && !is_alone) member = member.clone();
  }
}

// `stack` alone would convert without a word.
Dict stack_examples(const std::vector<std::string>& names, const std::vector<Members>& examples) {
  Dict stacked;
  Members column(examples.size());
  for (std::size_t member = 0; member < names.size(); ++member) {
    for (std::size_t i = 0; i < examples.size(); ++i) {
      column[i] = defined(examples[i][member], names[member]);
      if (column[i].sizes() != column[0].sizes() || column[i].dtype() != column[0].dtype()) {
        fail("one example's ", names[member], " is ", type_of(column[i]), ", but another's is ",
             type_of(column[0]));
      }
    }
    stacked.set(names[member], at::stack(column));
  }
  return stacked;
}

// They may be views of the dataset's own members.
Dict copy_stacked(const std::vector<std::string>& names, const Members& stacked) {
  Dict copies;
  for (std::size_t i = 0; i < names.size(); ++i)
    copies.set(names[i], defined(stacked[i], names[i]).clone());
  return copies;
}

TorchDatasetBase::TorchDatasetBase(std::optional<std::size_t> size)
    : size_(static_cast<std::int64_t>(size.value_or(0))) {
  if (!size) fail("from_torch needs a dataset that knows its size");
}

const std::vector<Field>& TorchDatasetBase::probed() const {
  if (const std::lock_guard lock(mutex_); fields_) return *fields_;
  const GeneratorGuard undisturbed;
  std::vector<Field> fields;
  for (const auto& [name, value] : size_ > 0 ? probe() : Dict()) {
    const auto tensor = value.as<at::Tensor>();
    if (tensor.dim() == 0 || tensor.size(0) != 1) {
      fail("a batch of example 0 alone has ", describe(name), " as ", type_of(tensor),
           ", with no row for the example; only a Loader can take such a dataset");
    }
    fields.push_back({name.as<std::string>(), tensor.scalar_type(), tensor.sizes().slice(1).vec()});
  }
  const std::lock_guard lock(mutex_);
  return fields_ ? *fields_ : fields_.emplace(std::move(fields));
}

void TorchDatasetBase::fill(Row& row) const {
  if (!RowAccess::is_for(row, *this)) return row.fill_from(*this, row.index());
  const std::vector<Field>& fields = probed();
  const Dict batch = make_batch(std::array{row.index()});
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const at::Tensor tensor = batch[fields[i].name].as<at::Tensor>().squeeze(0);
    if (tensor.sizes() != fields[i].shape || tensor.scalar_type() != fields[i].dtype) {
      fail("its ", fields[i].name, " is ", type_of(tensor), ", but example 0's is ",
           dtype_name(fields[i].dtype), ' ', at::IntArrayRef(fields[i].shape));
    }
    RowAccess::write(row, i, tensor);
  }
}

}  // namespace hodcart::detail
