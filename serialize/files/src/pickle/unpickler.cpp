#include "pickle/unpickler.hpp"

#include <hodcart/detail/writer.hpp>

#include "pickle/literals.hpp"
#include "pickle/memo.hpp"
#include "pickle/spares.hpp"
#include "text.hpp"
#include "unfinished.hpp"

namespace hodcart::detail {
namespace {

using Kind = Value::Kind;
using Form = ObjectNode::Form;

/// The pickle machine has no recursion, so its result's depth is checked afterwards.
class DepthCheck {
 public:
  void visit(const Value& value) {
    if (!has_parts(value)) return;
    const auto [place, is_new] = is_open.try_emplace(identity_of(value), true);
    has_cycle = has_cycle || (!is_new && place->second);
    if (!is_new) return;
    one_level_down(depth_, [&] {
      for_each_part(value, [this](const Value& part) { visit(part); });
      is_open[identity_of(value)] = false;
    });
  }

  boost::unordered_flat_map<const void*, bool> is_open;
  bool has_cycle = false;

 private:
  int depth_ = 0;
};

class Unpickler {
 public:
  Unpickler(Input& input, ExpansionBudget& budget, UnpickleHooks& hooks, PickleMemo memo = {})
      : input_(input), budget_(budget), hooks_(hooks), memo_(std::move(memo)) {}

  void run() {
    for (Op op = input_.number<Op>(); op != Op::stop; op = input_.number<Op>()) step(op);
  }

  Value result() {
    run();
    Value result = pop();
    DepthCheck check;
    check.visit(result);
    if (check.has_cycle) let_cycles_die({&result, 1});
    changed_.keep_if([&](const void* identity) { return check.is_open.contains(identity); });
    return result;
  }

 private:
  [[gnu::always_inline]] inline void step(Op op);  // A call costs more than most opcodes do.

  template <class T>
  void push(T&& value) {
    stack_.emplace_back(std::forward<T>(value));
  }
  [[nodiscard]] std::size_t floor() const { return marks_.empty() ? 0 : marks_.back(); }
  // The place on the stack of the last `count` values.
  [[nodiscard]] std::size_t last(std::size_t count) const {
    if (stack_.size() - floor() < count) damaged("it takes a value from an empty stack");
    return stack_.size() - count;
  }
  Value& top() { return stack_[last(1)]; }
  Value pop() {
    Value value = std::move(top());
    stack_.pop_back();
    return value;
  }
  std::size_t pop_mark() {
    if (marks_.empty()) damaged("it has no mark to go back to");
    const std::size_t mark = marks_.back();
    marks_.pop_back();
    return mark;
  }
  std::vector<Value> pop_from(std::size_t place) {
    std::vector<Value> values(std::make_move_iterator(stack_.begin() + place),
                              std::make_move_iterator(stack_.end()));
    stack_.resize(place);
    return values;
  }

  void replace_from(std::size_t place, Value&& value) {
    stack_.resize(place);
    push(std::move(value));
  }

  template <class Length>
  std::string_view sized() {
    return input_.take(input_.number<Length>());
  }
  void charge_for_copy(const Value& value) {
    if (value.kind() == Kind::string || value.kind() == Kind::bytes) {
      budget_.charge(held_text(value).size());
    }
  }
  Value copy_of(const Value& value) {
    charge_for_copy(value);
    return value;
  }

  void end_tuple(std::size_t place);
  void put(std::size_t index);
  void get(std::size_t index);
  void push_global(std::string module, std::string name);
  void append(std::vector<Value> elements);
  void set_items(std::size_t place);
  void add_to_set(std::vector<Value> elements);
  void build();
  void apply(Form form, Value keywords = {});
  std::optional<Value> call_builtin(const ObjectNode& global, Arguments args);

  Input& input_;
  ExpansionBudget& budget_;
  UnpickleHooks& hooks_;
  Unfinished changed_;  // Only a change to a container can close a cycle.
  std::vector<Value> stack_;
  std::vector<std::size_t> marks_;
  PickleMemo memo_;
  Spares spares_;
  const Value empty_tuple_ = Tuple();
};

// Most tuples are the arguments of the next opcode, which can read them where they lie.
void Unpickler::end_tuple(std::size_t place) {
  const std::span<Value> elements = std::span(stack_).subspan(place);
  const std::string_view next = input_.peek(1);
  const Op op = next.empty() ? Op::stop : static_cast<Op>(next[0]);
  const ObjectNode* global =
      op == Op::reduce && place > floor() ? as_global(stack_[place - 1]) : nullptr;
  std::optional<Value> result = global != nullptr     ? call_builtin(*global, elements)
                                : op == Op::binpersid ? hooks_.persistent(elements)
                                                      : std::optional<Value>();
  if (!result)
    return replace_from(place, elements.empty() ? Value(empty_tuple_) : spares_.tuple(elements));
  input_.skip(1);
  spares_.collect(elements);
  replace_from(global != nullptr ? place - 1 : place, std::move(*result));
}

void Unpickler::put(std::size_t index) {
  // Writers count up from 0 or 1, at two bytes or more each.
  if (index > input_.position() + 1) damaged("its memo index ", index, " is out of order");
  const Value& value = top();
  if (Value* entry = memo_.offer(index)) *entry = copy_of(value);
}

void Unpickler::get(std::size_t index) {
  const Value* entry = memo_.find(index);
  if (entry == nullptr) damaged("its memo has no entry ", index);
  charge_for_copy(*entry);
  push(*entry);
}

void Unpickler::push_global(std::string module, std::string name) {
  push(make_object(Form::name, std::move(module), std::move(name), empty_tuple_));
}

void Unpickler::append(std::vector<Value> elements) {
  Value* target = &top();
  if (target->kind() == Kind::object && as_global(*target) == nullptr) {
    target = &object_node(*target).elements;
    if (target->is_none()) *target = List();
  }
  if (target->kind() != Kind::list) damaged("it appends to ", describe(target->kind()));
  changed_.add(*target);
  std::ranges::move(elements, std::back_inserter(list_node(*target).elements));
}

// The pairs start at `place`, and their dict is just below.
void Unpickler::set_items(std::size_t place) {
  const std::span<Value> pairs = std::span(stack_).subspan(place);
  Value* target = &stack_[last(pairs.size() + 1)];
  if (target->kind() == Kind::object && as_global(*target) == nullptr) {
    target = &object_node(*target).entries;
    if (target->is_none()) *target = Dict();
  }
  if (target->kind() != Kind::dict) damaged("it sets an item of ", describe(target->kind()));
  if (pairs.size() % 2 != 0) damaged("a key has no value");
  auto dict = changed_.add(*target).as<Dict>();
  for (std::size_t i = 0; i < pairs.size(); i += 2) {
    dict.set(std::move(pairs[i]), std::move(pairs[i + 1]));
  }
  stack_.resize(place);
}

void Unpickler::add_to_set(std::vector<Value> elements) {
  const bool is_set = top().kind() == Kind::object && top().as<Object>().args().size() == 1;
  if (!is_set) damaged("it adds to ", describe(top().kind()), " as to a set");
  push(top().as<Object>().args()[0]);
  append(std::move(elements));
  pop();
}

void Unpickler::build() {
  Value state = pop();
  if (top().kind() == Kind::tensor) return hooks_.set_state(held_tensor(top()), state);
  changed_.add(top());
  if (top().kind() == Kind::dict) {
    ordered_dict_parts(top().as<Dict>()).attributes = std::move(state);
  } else if (top().kind() == Kind::object && as_global(top()) == nullptr) {
    top().as<Object>().set_state(std::move(state));
  } else {
    damaged("it sets the state of ", describe(top().kind()));
  }
}

std::optional<Value> Unpickler::call_builtin(const ObjectNode& global, Arguments args) {
  if (global.name == "OrderedDict" && global.module == "collections" && args.size() <= 1) {
    Dict dict = spares_.empty_dict();
    ordered_dict_parts(dict).is_ordered = true;
    if (args.empty()) return dict;
    for (const Value& pair : elements_of(args[0])) {  // As Python 2 wrote it.
      budget_.charge(2 * sizeof(Dict::Entry));
      dict.set(copy_of(pair[0]), copy_of(pair[1]));
    }
    return dict;
  }
  if (global.name == "encode" && global.module == "_codecs" && args.size() == 2 &&
      args[1].kind() == Kind::string && held_text(args[1]) == "latin1") {
    return from_latin1_text(copy_of(args[0]).as<std::string>());
  }
  if (global.name == "bytes" && global.module == "__builtin__" && args.empty()) return Bytes();
  return hooks_.call(global, args);
}

// The stack holds a callee and then its arguments.
void Unpickler::apply(Form form, Value keywords) {
  Value args = pop();
  Value callee = pop();
  const ObjectNode* global = as_global(callee);
  if (args.kind() != Kind::tuple) {
    // TorchScript calls an enum with its bare value.
    if (global == nullptr || !global->module.starts_with("__torch__")) {
      damaged("a call's arguments are ", describe(args.kind()));
    }
    args = Tuple{args};
  }
  if (global != nullptr && form == Form::call) {
    if (auto result = call_builtin(*global, elements_of(args))) return push(std::move(*result));
  }
  if (global != nullptr && form == Form::allocation) {
    if (auto result = hooks_.allocate(*global, elements_of(args))) return push(std::move(*result));
  }
  if (callee.kind() != Kind::object) damaged("it calls ", describe(callee.kind()));

  const auto& named = object_node(callee);
  budget_.charge(named.module.size() + named.name.size());
  push(make_object(form, named.module, named.name, std::move(args)));
  auto& object = object_node(top());
  object.keywords = std::move(keywords);
  if (global == nullptr) object.callee = std::move(callee);
}

void Unpickler::step(Op op) {
  switch (op) {
    case Op::proto:
      if (const int protocol = input_.number<std::uint8_t>(); protocol > 5) {
        fail_unsupported("its pickle has protocol ", protocol, ", but hodcart reads only 1 to 5");
      }
      return;
    case Op::frame:
      return input_.require(input_.number<std::uint64_t>());
    case Op::mark:
      return marks_.push_back(stack_.size());
    case Op::pop:
      return stack_.size() > floor() ? stack_.pop_back() : void(pop_mark());
    case Op::pop_mark:
      return stack_.resize(pop_mark());
    case Op::dup:
      return push(copy_of(top()));

    case Op::binput:
      return put(input_.number<std::uint8_t>());
    case Op::long_binput:
      return put(input_.number<std::uint32_t>());
    case Op::memoize:
      return put(memo_.next_index());
    case Op::binget:
      return get(input_.number<std::uint8_t>());
    case Op::long_binget:
      return get(input_.number<std::uint32_t>());

    case Op::none:
      return push(Value());
    case Op::newtrue:
    case Op::newfalse:
      return push(op == Op::newtrue);
    case Op::binint:
      return push(input_.number<std::int32_t>());
    case Op::binint1:
      return push(input_.number<std::uint8_t>());
    case Op::binint2:
      return push(input_.number<std::uint16_t>());
    case Op::long1:
      return push(from_twos_complement(sized<std::uint8_t>()));
    case Op::long4:
      return push(from_twos_complement(sized<std::uint32_t>()));
    case Op::text_int:
    case Op::text_long: {
      const std::string_view text = input_.line();
      return push(text == "00" || text == "01" ? Value(text == "01") : from_decimal(text));
    }
    case Op::binfloat:
      return push(std::bit_cast<double>(__builtin_bswap64(input_.number<std::uint64_t>())));

    case Op::short_binunicode:
      return push(sized<std::uint8_t>());
    case Op::binunicode:
      return push(sized<std::uint32_t>());
    case Op::binunicode8:
      return push(sized<std::uint64_t>());
    case Op::short_binstring:
      return push(string_or_bytes(sized<std::uint8_t>()));
    case Op::binstring:
      return push(string_or_bytes(sized<std::uint32_t>()));
    case Op::short_binbytes:
      return push(Bytes{std::string(sized<std::uint8_t>())});
    case Op::binbytes:
      return push(Bytes{std::string(sized<std::uint32_t>())});
    case Op::binbytes8:
      return push(Bytes{std::string(sized<std::uint64_t>())});
    case Op::bytearray8:
      return push(builtin("bytearray", Bytes{std::string(sized<std::uint64_t>())}));

    case Op::empty_tuple:
      return end_tuple(stack_.size());
    case Op::tuple1:
    case Op::tuple2:
    case Op::tuple3:
      return end_tuple(last(1 + static_cast<int>(op) - static_cast<int>(Op::tuple1)));
    case Op::tuple:
      return end_tuple(pop_mark());
    case Op::empty_list:
      return push(List());
    case Op::list:
      return push(List(pop_from(pop_mark())));
    case Op::append:
      return append(pop_from(last(1)));
    case Op::appends:
      return append(pop_from(pop_mark()));
    case Op::empty_dict:
      return push(Dict());
    case Op::dict: {
      const std::size_t place = pop_mark();
      stack_.insert(stack_.begin() + place, Dict());
      return set_items(place + 1);
    }
    case Op::setitem:
      return set_items(last(2));
    case Op::setitems:
      return set_items(pop_mark());
    case Op::empty_set:
      return push(builtin("set", List()));
    case Op::additems:
      return add_to_set(pop_from(pop_mark()));
    case Op::frozenset:
      return push(builtin("frozenset", List(pop_from(pop_mark()))));

    case Op::global: {
      std::string module(input_.line());
      return push_global(std::move(module), std::string(input_.line()));
    }
    case Op::stack_global: {
      auto name = pop().as<std::string>();
      return push_global(pop().as<std::string>(), std::move(name));
    }
    case Op::reduce:
      return apply(Form::call);
    case Op::newobj:
      return apply(Form::allocation);
    case Op::newobj_ex:
      return apply(Form::allocation, pop().as<Dict>());
    case Op::obj:  // An instance of one of Python 2's old-style classes.
      push(Tuple(pop_from(std::min(floor(), last(1)) + 1)));
      pop_mark();
      return apply(Form::allocation);
    case Op::build:
      return build();
    case Op::binpersid: {
      const Value id = pop();
      return push(hooks_.persistent(id.kind() == Kind::tuple ? Arguments(elements_of(id))
                                                             : Arguments(&id, 1)));
    }

    default:
      damaged("byte ", input_.position() - 1, " is ", static_cast<int>(op),
              ", which is no opcode that torch.save writes with protocols 1 to 5");
  }
}

}  // namespace

Value UnpickleHooks::persistent(Arguments /*id*/) {
  fail_unsupported(
      "the pickle refers to data outside itself; read its whole file with hodcart::load");
}

// libtorch wraps typed lists and dicts in calls that return their first argument.
std::optional<Value> UnpickleHooks::call(const ObjectNode& global, Arguments args) {
  const bool is_wrapper = global.module == "torch.jit._pickle" &&
                          (global.name.ends_with("list") || global.name == "restore_type_tag");
  if (is_wrapper && !args.empty() && args[0].kind() >= Kind::list) return args[0];
  return std::nullopt;
}

std::optional<Value> UnpickleHooks::allocate(const ObjectNode& /*global*/, Arguments /*args*/) {
  return std::nullopt;
}

void UnpickleHooks::set_state(const at::Tensor& /*tensor*/, const Value& /*state*/) {
  damaged("it sets the state of a tensor");
}

const ObjectNode* as_global(const Value& value) {
  if (value.kind() != Kind::object) return nullptr;
  const auto& object = object_node(value);
  return object.form == Form::name ? &object : nullptr;
}

Value read_pickle(Input& input, ExpansionBudget& budget, UnpickleHooks& hooks) {
  return Unpickler(input, budget, hooks).result();
}

Value read_pickle(std::string_view bytes, ExpansionBudget& budget, UnpickleHooks& hooks) {
  Input input(bytes);
  return Unpickler(input, budget, hooks, PickleMemo(bytes)).result();
}

void discard_pickle(Input& input, ExpansionBudget& budget, UnpickleHooks& hooks) {
  Unpickler(input, budget, hooks).run();
}

}  // namespace hodcart::detail
