#pragma once

#include <ATen/ops/scalar_tensor.h>

#include <boost/pfr/core.hpp>
#include <hodcart/dataset.hpp>
#include <hodcart/detail/fork_safe_mutex.hpp>

namespace hodcart {

namespace detail {

using Members = std::vector<at::Tensor>;

template <class Member>
at::Tensor tensor_of(const Member& member) {
  if constexpr (std::is_convertible_v<const Member&, const at::Tensor&>) {
    return member;
  } else if constexpr (std::is_arithmetic_v<Member>) {
    using Stored = std::conditional_t<std::is_integral_v<Member> && !std::is_same_v<Member, bool>,
                                      std::int64_t, Member>;
    return at::scalar_tensor(static_cast<Stored>(member), dtype_of<Stored>);
  } else {
    static_assert(std::is_void_v<Member>, "hodcart: from_torch carries only tensors and numbers");
  }
}

/// Every member of an example, or of a stacked batch of them.
template <class Example>
Members members_of(const Example& example) {
  const auto all = [](const auto&... members) { return Members{tensor_of(members)...}; };
  if constexpr (std::is_base_of_v<at::Tensor, Example> || std::is_arithmetic_v<Example>) {
    return all(example);
  } else if constexpr (requires { std::tuple_size<Example>::value; }) {
    return std::apply(all, example);
  } else if constexpr (requires { typename Example::TargetType; }) {
    // These bindings do not compile for a class that adds members to torch::data::Example.
    if constexpr (requires { example.target; }) {
      const auto& [data, target] = example;
      return all(data, target);
    } else {
      const auto& [data] = example;
      return all(data);
    }
  } else if constexpr (std::is_aggregate_v<Example>) {
    return std::apply(all, boost::pfr::structure_tie(example));
  } else {
    static_assert(std::is_void_v<Example>,
                  "hodcart: from_torch carries a torch::data::Example, a tuple or a plain struct");
  }
}

/// The members' names: "data" and "target" where those are their names, and else their places.
template <class Example>
std::vector<std::string> names_of(const Example& example, std::size_t count) {
  std::vector<std::string> names(count);
  for (std::size_t i = 0; i < count; ++i) names[i] = std::to_string(i);
  if constexpr (std::is_aggregate_v<Example> && !requires { std::tuple_size<Example>::value; }) {
    boost::pfr::for_each_field(example, [&](const auto& member, std::size_t i) {
      const void* address = &member;
      if constexpr (requires { example.data; }) {
        if (address == &example.data) names[i] = "data";
      }
      if constexpr (requires { example.target; }) {
        if (address == &example.target) names[i] = "target";
      }
    });
  } else {
    names[0] = "data";
    if (count > 1) names[1] = "target";
  }
  return names;
}

template <class Result, class Owner, class Request>
Owner* owner_of(Result (Owner::*method)(Request));

/// Whether its `get_batch` is libtorch's own loop over `get`, which an abstract base has.
template <class Source>
concept HasOnlyGet = requires(Source source) {
  source.get(0);
  requires std::is_abstract_v<std::remove_pointer_t<decltype(owner_of(&Source::get_batch))>>;
};

/// Clones those that something else may write to.
void keep_apart(Members& members);
/// New tensors, from examples or from their stack.
Dict stack_examples(const std::vector<std::string>& names, const std::vector<Members>& examples);
Dict copy_stacked(const std::vector<std::string>& names, const Members& stacked);

/// The part of the adapter that is the same for every source.
class TorchDatasetBase : public Dataset {
 public:
  explicit TorchDatasetBase(std::optional<std::size_t> size);

  [[nodiscard]] std::int64_t size() const final { return size_; }
  [[nodiscard]] std::vector<Field> fields() const final { return probed(); }
  void fill(Row& row) const final;
  [[nodiscard]] bool makes_batches() const final { return true; }

 private:
  /// Example 0, from a copy that is used for nothing else.
  [[nodiscard]] virtual Dict probe() const = 0;
  [[nodiscard]] const std::vector<Field>& probed() const;

  std::int64_t size_;
  mutable ForkSafeMutex mutex_;
  mutable std::optional<std::vector<Field>> fields_;  // Set once, under mutex_.
};

template <class Source>
class TorchDataset final : public TorchDatasetBase {
 public:
  explicit TorchDataset(Source source)
      : TorchDatasetBase(source.size()), source_(std::move(source)) {}

  // libtorch gives each worker its own copy of a dataset, so `get` need not be thread-safe.
  [[nodiscard]] Dict make_batch(std::span<const std::int64_t> indices) const override {
    const auto give_back = [this](Source* used) {
      const std::lock_guard lock(mutex_);
      idle_.emplace_back(used);
    };
    const std::unique_ptr<Source, decltype(give_back)> copy(borrow().release(), give_back);
    return read(*copy, {indices.begin(), indices.end()});
  }

 private:
  [[nodiscard]] Dict probe() const override {
    Source copy = source_;
    return read(copy, {0});
  }

  static Dict read(Source& source, const std::vector<std::size_t>& indices) {
    std::vector<std::string> names;
    std::vector<Members> examples;
    const auto add = [&](const auto& example) {
      examples.push_back(members_of(example));
      if (names.empty()) names = names_of(example, examples.back().size());
    };
    if constexpr (HasOnlyGet<Source>) {
      // The next `get` may overwrite what this one has returned a view of.
      for (const std::size_t index : indices) add(source.get(index)), keep_apart(examples.back());
    } else if constexpr (requires { source.get_batch(indices).capacity(); }) {
      for (const auto& example : source.get_batch(indices)) add(example);
    } else {
      add(source.get_batch(indices));
      return copy_stacked(names, examples.front());
    }
    return stack_examples(names, examples);
  }

  std::unique_ptr<Source> borrow() const {
    std::unique_lock lock(mutex_);
    if (idle_.empty()) {
      idle_.reserve(++copies_);  // Giving back must not throw.
      lock.unlock();
      return std::make_unique<Source>(source_);
    }
    auto copy = std::move(idle_.back());
    idle_.pop_back();
    return copy;
  }

  Source source_;
  mutable ForkSafeMutex mutex_;
  mutable std::vector<std::unique_ptr<Source>> idle_;  // Guarded by mutex_, as is copies_.
  mutable std::size_t copies_ = 0;
};

}  // namespace detail

/// A `torch::data` dataset, with or without `map`, as a Dataset with the fields "data" and, if it
/// has one, "target". A loader reads it a batch at a time and, unless it is given `workers` or a
/// `pool`, on the reading thread.
template <class Source>
[[nodiscard]] std::shared_ptr<Dataset> from_torch(Source dataset) {
  return std::make_shared<detail::TorchDataset<Source>>(std::move(dataset));
}

}  // namespace hodcart
