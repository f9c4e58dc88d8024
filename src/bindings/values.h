#pragma once

#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "bindings/classes.h"
#include "values/value.h"

namespace rushlight::bindings {

/// A call in progress, whose compiled code may call out to a function that Python supplied.
class Caller {
 public:
  /// Stores into Python the slots that have changed.
  virtual void publish() = 0;
  /// Takes in what the function changed, or throws a runtime::Refusal if the code cannot follow that.
  virtual void refresh() = 0;
  /// The `_api.function_values.Cache` for this program.
  virtual py::object function_cache() = 0;

 protected:
  ~Caller() = default;
};

/// Converts between Python objects and values, keeping aliases: an object that it meets twice is one
/// value, and that value converts back to the same object. Making, using and destroying one need the GIL.
class Converter {
 public:
  /// `classes` must outlive this.
  explicit Converter(const Classes& classes) : classes_(classes) {}
  /// An `open` one takes any callable for a function value, as it must where nothing can be compiled again.
  Converter(const Classes& classes, Caller& caller, bool open)
      : classes_(classes), caller_(&caller), open_(open) {}
  /// Knows only Python's and torch's own classes.
  Converter();
  Converter(const Converter&) = delete;
  Converter& operator=(const Converter&) = delete;
  ~Converter() {
    if (link_ != nullptr) *link_ = nullptr;
  }

  /// A call out to Python. It starts by making Python's objects current, and `finish` reads them again.
  class Crossing {
   public:
    explicit Crossing(Converter& converter);
    void finish();

   private:
    Converter& converter_;
  };

  const Classes& classes() const { return classes_; }
  py::object function_cache();

  /// Throws a runtime::ContractError for an object that compiled code cannot take. Where `expected` has
  /// Object, a mapping or an enum's value may stand for an instance of a class that a loaded file lacks.
  /// Where it has Function, and is not Any, any object but plain data becomes a function value.
  runtime::Value to_value(py::handle object, ir::Type expected = ir::Type::any());
  py::object to_python(const runtime::Value& value);
  /// For a slot. In a loaded file, an enum's member inside it will be known again.
  py::object state_to_python(const runtime::Value& value);

  /// Repeats on the Python objects the changes made to the containers that `to_value` gave.
  void write_back() {
    if (memo_) write_back_changes();
  }

 private:
  struct Pair {
    py::object object;
    runtime::Value value;
    /// The content when the two last agreed. Empty for what cannot change.
    std::optional<std::vector<runtime::Value>> agreed;
  };
  struct Memo {
    std::vector<Pair> pairs;
    std::unordered_map<PyObject*, size_t> by_object;
    std::unordered_map<const void*, size_t> by_value;
  };

  size_t remember(py::handle object, const runtime::Value& value);
  void write_back_changes();

  // crossing.cpp
  void read_back_changes();
  void forget_unshared();

  // to_value.cpp
  bool is_function(py::handle object, ir::Type expected) const;
  runtime::Value remember_function(py::handle object);
  runtime::Value container_to_value(py::handle object, ir::Type expected);
  runtime::Value empty_value_for(py::handle object, ir::Type expected) const;
  void fill_value(const runtime::Value& value, py::handle object);
  void bring_attributes(const runtime::Value& container, py::handle object);
  void fill_set(runtime::Dict& set, py::handle object);
  std::optional<runtime::Value> member_for(py::handle object, ir::Type expected);

  // to_python.cpp
  py::object tuple_to_python(const runtime::Value& value);
  py::object empty_object_for(const runtime::Value& value);
  void fill_object(py::handle object, const runtime::Value& value);
  void fill_attributes(py::handle object, const runtime::Object& source);
  void give_attributes(py::handle container, const runtime::Value& attributes);

  const Classes& classes_;
  Caller* caller_ = nullptr;
  bool open_ = false;
  /// From the first crossing on, Python may change the containers that `to_python` makes.
  bool crossed_ = false;
  bool marks_members_ = false;
  std::optional<Memo> memo_;
  /// How the function values made here find this, for as long as it lives.
  std::shared_ptr<Converter*> link_;
};

/// Takes ownership of a new reference, and throws the Python error for null.
inline py::object owned(PyObject* object) {
  if (object == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(object);
}

/// The `__dict__` of a container. Null where it has none, or is its own.
py::object dict_beside(py::handle container);

/// The instance attributes of `object`, from its `__dict__` and its `__slots__`.
py::dict attributes_of(py::handle object);

/// What a container holds, one level deep, for telling whether it changed.
std::vector<runtime::Value> content_of(const runtime::Value& container);

}  // namespace rushlight::bindings
