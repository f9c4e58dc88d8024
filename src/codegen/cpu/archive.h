#pragma once

#include <llvm/Target/TargetMachine.h>

#include <string>
#include <string_view>

namespace rushlight::codegen {

/// A static archive of the object file `code` and, unless `weights_symbol` is empty, of another that defines
/// that symbol. The result holds the only new copy of the weights.
std::string write_archive(llvm::TargetMachine& backend, const std::string& stem, std::string_view code,
                          const std::string& weights_symbol, std::string_view weights);

}  // namespace rushlight::codegen
