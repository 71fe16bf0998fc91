// Datasets that call Python. hodcart/_functions.py has their public forms.

#include <hodcart/detail/bad_examples.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/example_reader.hpp>
#include <hodcart/detail/provenance.hpp>

#include "define.hpp"
#include "examples.hpp"

namespace hodcart {

HODCART_MEMBERS(MapOptions, version, is_constant, keeps_lengths, reads_on_demand)

namespace python {
namespace {

/// Gives a digest of a function's code and, if asked, of all that it has captured.
using Digest = std::function<std::string(bool with_captured)>;

/// The same examples, with a provenance that says what their Python function does. The build of
/// the program, which says that for C++, does not change when a script is edited.
class WithDigest final : public detail::BuiltIn<DatasetWrapper> {
 public:
  WithDigest(Input dataset, std::string name, Digest digest)
      : BuiltIn(std::move(dataset), Role::select),
        name_(std::move(name)),
        digest_(std::move(digest)) {}

  /// Call it before the dataset is shared.
  void forget_function() { digest_ = nullptr; }

  [[nodiscard]] std::shared_ptr<const Blocks> blocks() const override { return inner().blocks(); }
  void add_provenance(detail::Provenance& provenance) const override {
    inner().add_provenance(provenance);
    if (!digest_) return;
    provenance.paths.add(name_);
    provenance.versions.add(digest_(false));
    provenance.captured.emplace_back([digest = digest_] { return digest(true); });
  }

 private:
  void write(Row& row) const override {
    detail::RowAccess::pass_on(row, {inner(), row.index(), row.epoch()});
  }

  std::string name_;  // It outlasts edits, so a pass removes only this function's old results.
  Digest digest_;
};

std::shared_ptr<Dataset> with_digest(Input dataset, std::string name, Digest digest) {
  return std::make_shared<WithDigest>(std::move(dataset), std::move(name), std::move(digest));
}

void write_fields(Row& row, const std::vector<Field>& fields, const py::object& result) {
  const py::list values = values_for(fields, result);
  for (std::size_t i = 0; i < fields.size(); ++i) write_field(row, i, values[i]);
}

/// Calls `use` with the first example that can be read, and returns whether that drew random
/// numbers.
bool with_first_example(const Dataset& dataset, c10::function_ref<void(const Example&)> use) {
  constexpr std::int64_t most_tries = 100;
  detail::FillContext context(0);
  detail::ExampleReader reader(dataset, context);
  const std::int64_t tries = std::min(dataset.size(), most_tries);
  for (std::int64_t index = 0; index < tries; ++index) {
    try {
      use(detail::RowAccess::example(reader.read(index), Random(0)));
      break;
    } catch (...) {
      if (index + 1 == tries || !detail::is_fault_of_example(std::current_exception())) throw;
    }
  }
  return context.has_drawn;
}

/// Digests of a source that may change: of its data, and of what its functions have captured.
struct SourceState {
  static SourceState of(const Dataset& source) {
    if (source.is_constant()) return {};
    detail::Provenance provenance;
    source.add_provenance(provenance);
    detail::Hasher captured;
    for (const auto& digest : provenance.captured) captured.add(digest());
    return {provenance.recipe.text() + provenance.versions.text(), captured.text()};
  }

  std::string data;
  std::string captured;
};

/// A function of batches, which gives a list for each field.
class BatchFunction {
 public:
  BatchFunction(Input dataset, std::vector<Field> fields, Function function,
                std::int64_t batch_size)
      : dataset_(std::move(dataset)),
        fields_(std::move(fields)),
        function_(std::move(function)),
        batch_size_(batch_size) {}

  void write_one(std::int64_t index, Row& row) const {
    const Batch batch = read(1, index);
    in_python([&] { write(function_(py::make_tuple(batch)), 0, row); });
  }

  /// Results are kept, so they may be from before a change to the source.
  SourceState first_state() const {
    std::unique_lock lock(mutex_);
    if (first_state_) return *first_state_;
    lock.unlock();  // A digest takes the GIL.
    SourceState now = SourceState::of(*dataset_);
    lock.lock();
    if (!first_state_) first_state_ = std::move(now);
    return *first_state_;
  }

  // If the batch fails, its examples go one by one, to find those that are to blame.
  void write_batch(std::int64_t number, BlockWriter& writer) const {
    first_state();
    const std::int64_t first = number * batch_size_;
    const std::int64_t count = std::min(batch_size_, dataset_->size() - first);
    std::optional<Held> columns;
    try {
      const Batch batch = read(batch_size_, number);
      in_python([&] { columns.emplace(function_(py::make_tuple(batch))); });
    } catch (...) {
      if (!detail::is_fault_of_example(std::current_exception())) throw;
      if (write_singly(first, count, writer) == count)
        std::throw_with_nested(
            Error("a function fails on a batch, but on none of its examples alone: " +
                      detail::describe(std::current_exception()),
                  ErrorKind::system));
      return;
    }
    in_python([&] {
      for (std::int64_t i = 0; i < count; ++i)
        writer.add([&](Row& row) { in_python([&] { write(columns->get(), i, row); }); });
    });
  }

 private:
  [[nodiscard]] Batch read(std::int64_t batch_size, std::int64_t number) const try {
    return Loader(dataset_, {.batch_size = batch_size, .workers = 0}).batch(0, number);
  } catch (const ExampleError& error) {
    std::rethrow_exception(error.cause());
  }

  void write(py::handle columns, std::int64_t number, Row& row) const {
    for (std::size_t i = 0; i < fields_.size(); ++i)
      write_field(row, i, columns[py::int_(i)][py::int_(number)]);
  }

  /// Returns how many were sound.
  std::int64_t write_singly(std::int64_t first, std::int64_t count, BlockWriter& writer) const {
    std::int64_t sound = 0;
    for (std::int64_t index = first; index < first + count; ++index) {
      writer.add([&](Row& row) {
        write_one(index, row);
        ++sound;
      });
    }
    return sound;
  }

  Input dataset_;
  std::vector<Field> fields_;
  Function function_;
  std::int64_t batch_size_;
  mutable std::mutex mutex_;
  mutable std::optional<SourceState> first_state_;  // Guarded by mutex_.
};

/// The function's results. Each batch of neighbours is a block, so it is computed about once in an
/// epoch whatever the order, and an example never depends on the loader's batches.
class InBatches final : public DatasetWrapper {
 public:
  InBatches(Input results, Input source, std::shared_ptr<const BatchFunction> function)
      : DatasetWrapper(std::move(results)),
        source_(std::move(source)),
        function_(std::move(function)) {}

  // A block keeps only the message of a bad example, so the exception is raised anew.
  void fill(Row& row) const override {
    try {
      row.fill_from(inner(), row.index());
    } catch (...) {
      if (detail::is_fault_of_example(std::current_exception()))
        function_->write_one(row.index(), row);
      throw;
    }
  }
  [[nodiscard]] std::shared_ptr<const Blocks> blocks() const override { return inner().blocks(); }
  [[nodiscard]] std::string fingerprint() const override { return source_->fingerprint(); }
  [[nodiscard]] std::string name_of(std::int64_t index) const override {
    return source_->name_of(index);
  }
  void add_provenance(detail::Provenance& provenance) const override {
    provenance.add_user_code(typeid(*this));
    provenance.recipe.add(blocks()->list.empty() ? 0 : blocks()->list.front().end);
    provenance.recipe.add(function_->first_state().data);
    source_->add_provenance(provenance);
  }
  [[nodiscard]] std::string first_captured() const { return function_->first_state().captured; }

 private:
  Input source_;
  std::shared_ptr<const BatchFunction> function_;
};

std::shared_ptr<Dataset> in_batches(const Input& dataset, const std::vector<Field>& fields,
                                    const Function& function, std::int64_t batch_size) {
  constexpr std::int64_t guessed_example_bytes = 1024;
  if (batch_size < 1) detail::fail("batch_size must be at least 1, not ", batch_size);
  detail::refuse_mix(*dataset, "a batched function");
  if (with_first_example(*dataset, [](const Example& /*example*/) {})) {
    detail::fail(
        "a batched function cannot take a dataset that draws random numbers, since its "
        "results serve every epoch; use the loader's transform, or leave out `batched`");
  }
  const auto compute = std::make_shared<const BatchFunction>(dataset, fields, function, batch_size);
  std::vector<SourceBlock> blocks;
  for (std::int64_t left = dataset->size(); left > 0; left -= batch_size) {
    const std::int64_t count = std::min(left, batch_size);
    blocks.push_back({std::nullopt, count, count * guessed_example_bytes,
                      [compute, number = std::ssize(blocks)](BlockWriter& writer) {
                        compute->write_batch(number, writer);
                      }});
  }
  return std::make_shared<InBatches>(block_source(fields, std::move(blocks)), dataset, compute);
}

std::shared_ptr<Dataset> filtered(const Input& dataset, const Function& keeps, std::string name,
                                  Digest digest, const PassOptions& options) {
  const auto known = std::make_shared<WithDigest>(dataset, std::move(name), std::move(digest));
  std::shared_ptr<Dataset> kept = filter(
      known,
      [&](const Example& example) {
        return in_python([&] {
          const py::object answer = call_with_example(keeps, example, nullptr);
          const int truth = PyObject_IsTrue(answer.ptr());
          if (truth < 0) throw py::error_already_set();
          return truth != 0;
        });
      },
      options);
  known->forget_function();  // To a later pass, a filter is just its indices.
  return kept;
}

}  // namespace

void define_functions(py::module_& module) {
  define_example(module);
  define(module, "_with_digest(dataset, name, digest)", "", &with_digest);
  define(module, "_in_batches(dataset, fields, function, batch_size)", "", &in_batches);
  define(
      module, "_first_captured(results)", "", +[](const Input& results) {
        return dynamic_cast<const InBatches&>(*results).first_captured();
      });
  define(module, "_filter(dataset, keeps, name, digest)", "", &filtered);
  define(
      module, "_make_dataset(size, fields, read)", "",
      +[](std::int64_t size, const std::vector<Field>& fields, const Function& read) {
        return make_dataset(size, fields, [fields, read](Row& row) {
          in_python([&] {
            const py::object random = py::cast(Random(row.random()));
            write_fields(row, fields, read(py::make_tuple(row.index(), random)));
            row.random() = random.cast<Random>();
          });
        });
      });
  define(
      module, "_with_fields(dataset, fields, function)", "",
      +[](Input dataset, const std::vector<Field>& fields, const Function& function,
          const MapOptions& options) {
        const auto write = [fields, function](const Example& in, Row& out) {
          in_python(
              [&] { write_fields(out, fields, call_with_example(function, in, &out.random())); });
        };
        return with_fields(std::move(dataset), fields, write, options);
      });
  define(
      module, "_with_fields_of(dataset, results)", "",
      +[](Input dataset, const Input& results, MapOptions options) {
        options.reads_on_demand = true;
        const auto write = [results](const Example& in, Row& out) {
          out.fill_from(*results, in.index());
        };
        return with_fields(std::move(dataset), results->fields(), write, options);
      });
  define(
      module, "_call_with_first(dataset, function)", "",
      +[](const Input& dataset, const Function& function) {
        Random random(0);
        return with_first_example(*dataset, [&](const Example& example) {
          in_python([&] { call_with_example(function, example, &random); });
        });
      },
      Runs::here);
}

}  // namespace python
}  // namespace hodcart
