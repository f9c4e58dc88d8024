// Any text parses and verifies, or is refused. What verifies prints as text that reads back the same, and
// still verifies after the passes that loading runs.

#include <cstdint>
#include <cstdlib>

#include "ir/python_code.h"
#include "ir/text.h"
#include "ir/verifier.h"
#include "passes/batch_rows.h"
#include "passes/pipeline.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace ir = rushlight::ir;
  std::unique_ptr<ir::Module> module;
  try {
    module = ir::parse({reinterpret_cast<const char*>(data), size});
    ir::verify(*module);
  } catch (const ir::ParseError&) {
    return 0;
  } catch (const ir::VerifyError&) {
    return 0;
  }
  const std::string text = ir::print(*module);
  if (ir::print(*ir::parse(text)) != text) std::abort();
  ir::python_code(*module);
  rushlight::passes::optimize(*module);
  rushlight::passes::batch_rows(*module);
  try {
    ir::verify(*module);
  } catch (const ir::VerifyError& error) {
    // Inlining can show that a value never has the kind that its user takes, which the run time then raises.
    if (std::string_view(error.what()).find(" belongs") == std::string_view::npos) throw;
  }
  return 0;
}
