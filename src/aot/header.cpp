#include <sstream>

#include "aot/embedded.h"
#include "aot/spelling.h"
#include "aot/texts.h"

namespace rushlight::aot {
namespace {

constexpr size_t kColumns = 110;

constexpr std::string_view kOpening = R"(
#ifndef MODEL_RUSHLIGHT_H
#define MODEL_RUSHLIGHT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
)";

constexpr std::string_view kClosing = R"(
#ifdef __cplusplus
}
#endif

#endif
)";

constexpr std::string_view kFunctions = R"(
/* Sets the state to the module's as it was built, and seeds the random numbers with torch's default. */
int model_state_reset(model_context* context);

/* From here on, the state's random numbers are those that follow torch.manual_seed(seed). */
int model_state_seed(model_context* context, uint64_t seed);

/* Frees what the context and its state have had from the allocator, if anything. A state that held such memory
 * then starts anew: to keep one, set the context's `state` to null first. */
void model_release_memory(model_context* context);

/* For a library whose weights are outside it. Give it all of @NAME@.weights, aligned to 8 bytes, or for speed to
 * 64. It checks them, and keeps their address in the context. */
int model_use_weights(model_context* context, const void* weights, size_t bytes);

/* --- The methods.
 *
 * A tensor is its elements in row-major order, with no gaps; a float16 or a bfloat16 is its 16 bits. Each size
 * that may vary is a parameter, after the first tensor that has it. `results` may be null. The elements of a result
 * are the library's, and last until the next call with this context or workspace. They may be arguments of that
 * call. */
)";

constexpr std::string_view kCallables = R"(
/* A callable is a function, and a pointer that is passed back to it as `user`. It is called on the caller's thread,
 * once for each call of it in the Python code, and those calls stand even if the method then fails. A tensor that it
 * is given is followed by each size that has a name, or for `...` by its count, and lasts until it returns. It must
 * return, and may not use the context, the state or the workspace of the call. */
)";

/// Lines of at most kColumns where there are spaces enough. Each but the first begins with `lead`.
std::string wrap(const std::string& text, const std::string& lead, char after = ' ') {
  std::string lines;
  size_t column = 0;
  std::istringstream pieces(text);
  for (std::string piece; std::getline(pieces, piece, after);) {
    if (!pieces.eof()) piece += after;
    if (column > lead.size() && column + piece.size() > kColumns) {
      if (lines.ends_with(' ')) lines.pop_back();
      lines += "\n" + lead;
      column = lead.size();
    }
    lines += piece;
    column += piece.size();
  }
  return lines;
}

std::string comment(const std::string& text) { return wrap("/* " + c_comment(text), " * ") + " */\n"; }

std::string introduction(const Description& library) {
  const Interface& interface = library.interface;
  std::string text = "/* lib@NAME@.a, for " + std::string(library.target.name) +
                     ". It was made by `rushlight build`, and needs only the C library.\n *\n";
  if (!library.layout.state.is_empty()) text += " *   static model_state state;\n";
  if (library.layout.workspace) text += " *   static char workspace[MODEL_WORKSPACE_BYTES];\n";
  text += " *   static model_context context;\n";
  if (!library.layout.state.is_empty()) text += " *   context.state = &state;\n";
  if (library.layout.workspace)
    text += " *   context.workspace = workspace;\n *   context.workspace_bytes = sizeof workspace;\n";
  if (library.weight_file_bytes > 0)
    text += " *   model_use_weights(&context, weights, MODEL_WEIGHTS_BYTES);\n";
  text = interface.fill(text);
  if (!interface.functions.empty()) {
    const Function& function = interface.functions[0];
    const std::string name = interface.prefix + "_" + function.name;
    text += " *\n *   " + name + "_results results;\n *   if (" + name + "(&context, ";
    for (const Parameter& parameter : function.parameters) text += parameter.name + ", ";
    text += "&results) != " + interface.capitals + "_DONE) puts(context.message);\n";
  }
  if (!library.layout.workspace) text += interface.fill(" *\n *   model_release_memory(&context);\n");
  for (const std::string& warning : library.plan.warnings)
    text += " *\n" + wrap(" * Warning: " + c_comment(warning), " * ") + "\n";
  return text + " */\n";
}

std::string sizes(const Description& library) {
  const std::string& capitals = library.interface.capitals;
  const auto define = [&](const std::string& name, const std::string& value) {
    return "#define " + capitals + "_" + name + " " + value + "\n";
  };
  std::string text = "\n";
  if (const std::optional<Workspace>& workspace = library.layout.workspace) {
    text += comment(
        "Every size has a bound. With a workspace of this many bytes, a call makes no allocation, takes no "
        "lock and makes no system call.");
    text += define("WORKSPACE_BYTES", std::to_string(workspace->shared_bytes() + workspace->thread_bytes));
    text += comment("The same, for a context with so many `threads`.");
    text += define("WORKSPACE_BYTES_FOR(threads)",
                   "((size_t)" + std::to_string(workspace->shared_bytes()) + " + (size_t)" +
                       std::to_string(workspace->thread_bytes) + " * (size_t)(threads))");
  } else {
    text += comment(
        library.layout.lack + ", so there is no " + capitals +
        "_WORKSPACE_BYTES. Memory comes from the context's allocator, and is kept for the next call.");
  }
  if (library.weight_file_bytes > 0) {
    text += "\n" + comment("The size of " + library.interface.name + ".weights.") +
            define("WEIGHTS_BYTES", std::to_string(library.weight_file_bytes));
  }
  return text + "\n" + define("OWN_WORDS", std::to_string(library.own_words()));
}

std::string state(const Description& library) {
  const StateLayout& state = library.layout.state;
  std::string text =
      "This module keeps nothing from one call to the next, so a context's `state` may be null.";
  if (!state.is_empty()) {
    text = std::string("What the module keeps from one call to the next") +
           (state.generator != 0 ? ", with its random number generator" : "") +
           ". Begin with zeros, which the first call turns into the module as it was built. " +
           (state.allocates ? "It holds memory from the allocator, so do not copy it."
                            : "A copy goes on from the same point.") +
           " It is fastest if aligned to 64 bytes.";
  }
  return "\n" + comment(text) +
         library.interface.fill("typedef struct model_state {\n  int64_t own[" + std::to_string(state.words) +
                                "];\n} model_state;\n");
}

std::string fields(const Form& form, const std::string& indent) {
  std::string text;
  for (const Field& field : form.fields) {
    if (field.kind == Kind::Tensor) {
      const std::string sizes =
          field.sizes.empty() ? "" : "int64_t sizes[" + std::to_string(field.sizes.size()) + "]; ";
      text += indent + "struct { " + std::string(c_type(field.element)) + "* data; int64_t count; " + sizes +
              "} " + field.name + "; " +
              comment(spell(field) +
                      (field.rows == Nesting::Rows::No ? "" : ": a list, with a row for each item"));
    } else if (field.kind != Kind::None) {
      text += indent + std::string(c_type(field.kind)) + " " + field.name + ";\n";
    }
  }
  return text.empty() ? indent + "char nothing;\n" : text;
}

std::string nesting(const Form& form) {
  std::string text;
  walk_as_json(
      form, [&](const std::string& part) { text += part == "null" ? "None" : part; },
      [&](const Field& field) { text += field.name; });
  return text;
}

std::string declaration(const Function& function, const std::string& prefix) {
  const std::string name = prefix + "_" + function.name;
  std::string text = "\ntypedef struct " + name + "_results {\n";
  if (function.forms.size() > 1) {
    text += "  int64_t form; /* Which of these it has returned. */\n  union {\n";
    for (const Form& form : function.forms) {
      text += "    struct {\n" + fields(form, "      ") + "    } form" +
              std::to_string(&form - function.forms.data()) + "; " + comment(nesting(form));
    }
    text += "  } as;\n";
  } else {
    text += fields(function.forms.empty() ? Form() : function.forms[0], "  ");
  }
  std::string about =
      spell(*function.method) + (function.forms.size() == 1 ? " -> " + nesting(function.forms[0]) : "");
  for (const Passing& passing : function.arguments) {
    if (passing.written) about += "; it writes to " + function.parameters[passing.parameter].name;
  }
  std::string head = "int " + name + "(" + prefix + "_context* context, ";
  for (const Parameter& parameter : function.parameters) head += parameter.declared_as(parameter.name) + ", ";
  return text + "} " + name + "_results;\n\n" + comment(about) +
         wrap(head + name + "_results* results);", "   ", ',') + "\n";
}

}  // namespace

std::string write_header(const Description& library) {
  const Interface& interface = library.interface;
  const std::string_view context = embedded("context.h");
  std::string text = introduction(library) + interface.fill(kOpening) + sizes(library) + state(library) +
                     interface.fill(context.substr(context.find("\n\n") + 1)) + interface.fill(kFunctions);
  if (interface.has_callables()) text += kCallables;
  for (const Function& function : interface.functions) text += declaration(function, interface.prefix);
  return text + std::string(kClosing);
}

}  // namespace rushlight::aot
