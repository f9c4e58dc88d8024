#include "frontend/python.h"

namespace rushlight::frontend {
namespace {

Known* import_known() {
  const auto module = [](const char* name) -> Val { return py::module_::import(name); };
  const Val torch = module("torch");
  const Val collections = module("collections");
  return new Known{.tensor = torch.attr("Tensor"),
                   .parameter = torch.attr("nn").attr("Parameter"),
                   .buffer = torch.attr("nn").attr("Buffer"),
                   .module = torch.attr("nn").attr("Module"),
                   .dtype = torch.attr("dtype"),
                   .device = torch.attr("device"),
                   .layout = torch.attr("layout"),
                   .memory_format = torch.attr("memory_format"),
                   .size = torch.attr("Size"),
                   .deque = collections.attr("deque"),
                   .ordered_dict = collections.attr("OrderedDict"),
                   .default_dict = collections.attr("defaultdict"),
                   .enumeration = module("enum").attr("Enum"),
                   .thread_local_data = module("threading").attr("local"),
                   .builtins = module("builtins"),
                   .operators = module("operator"),
                   .source = module("rushlight._frontend.source"),
                   .callables = module("rushlight._frontend.callables"),
                   .objects = module("rushlight._frontend.objects"),
                   .prelude = module("rushlight._frontend.prelude")};
}

}  // namespace

const Known& known() {
  // Never freed, since it would outlive the interpreter. The GIL is its lock: a static's own would
  // deadlock when an import lets another thread in.
  static Known* instance = nullptr;
  if (instance == nullptr) instance = import_known();
  return *instance;
}

Val checked(PyObject* result) {
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<Val>(result);
}

Val intern(const std::string& text) { return checked(PyUnicode_InternFromString(text.c_str())); }

std::string describe(const Val& object) { return text_of(known().objects.attr("describe")(object)); }

Vals items_of_tuple(const Val& tuple) {
  Vals items(PyTuple_GET_SIZE(tuple.ptr()));
  for (size_t i = 0; i < items.size(); ++i) items[i] = borrow(PyTuple_GET_ITEM(tuple.ptr(), i));
  return items;
}

Val tuple_from(const Vals& items, const Val& type) {
  py::tuple plain(items.size());
  for (size_t i = 0; i < items.size(); ++i) plain[i] = items[i];
  if (!type || as_type(type) == &PyTuple_Type) return std::move(plain);
  return checked(PyTuple_Type.tp_new(as_type(type), py::make_tuple(plain).ptr(), nullptr));
}

}  // namespace rushlight::frontend
