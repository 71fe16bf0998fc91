#include <hodcart/pickle.hpp>

#include "about.hpp"
#include "pickle/pickler.hpp"
#include "pickle/unpickler.hpp"

namespace hodcart {
namespace {

constexpr std::string_view jit_module = "torch.jit._pickle";
constexpr std::string_view from_id = "build_tensor_from_id";

class TablePickler final : public detail::Pickler {
 public:
  TablePickler(detail::Output& out, std::size_t first_id) : Pickler(out), first_id_(first_id) {}

  std::vector<at::Tensor> added;

 private:
  void write_tensor(const Value& tensor) override {
    global(jit_module, from_id);
    integer(first_id_ + added.size());
    op(detail::Op::tuple1);
    op(detail::Op::reduce);
    added.push_back(tensor.as<at::Tensor>());
  }

  std::size_t first_id_;
};

class TableHooks final : public detail::UnpickleHooks {
 public:
  explicit TableHooks(const std::vector<at::Tensor>& table) : table_(table) {}

  std::optional<Value> call(const detail::ObjectNode& global, detail::Arguments args) override {
    if (global.module != jit_module || global.name != from_id || args.size() != 1) {
      return UnpickleHooks::call(global, args);
    }
    const auto id = args[0].as<std::int64_t>();
    if (id < 0 || id >= std::ssize(table_)) {
      detail::fail_damaged("the pickle refers to tensor ", id, ", but the table has ",
                           table_.size());
    }
    return table_[id];
  }

 private:
  const std::vector<at::Tensor>& table_;
};

}  // namespace

std::string pickle(const Value& value, std::vector<at::Tensor>& table) {
  detail::Output out;
  TablePickler pickler(out, table.size());
  pickler.write_pickle(value);
  table.insert(table.end(), pickler.added.begin(), pickler.added.end());
  return out.release();
}

Value unpickle(std::string_view bytes, const std::vector<at::Tensor>& table) {
  detail::ExpansionBudget budget(bytes.size());
  TableHooks hooks(table);
  return detail::parsing([&] { return detail::read_pickle(bytes, budget, hooks); });
}

}  // namespace hodcart
