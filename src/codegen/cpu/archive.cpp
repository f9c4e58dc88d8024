#include "codegen/cpu/archive.h"

#include <llvm/IR/Constants.h>
#include <llvm/Object/ArchiveWriter.h>
#include <llvm/Support/MemAlloc.h>

#include <cstring>

#include "codegen/cpu/backend.h"

// LLVM would copy the weights four times on their way into an archive. So it is given a mark and a run of
// zeros, which take no memory, and the weights are written over those at the end.

namespace rushlight::codegen {
namespace {

constexpr std::string_view kMark = "\x01The weights go here\x02";
constexpr size_t kRoomForHeaders = 1 << 16;
/// Code reaches its data by signed offsets of 32 bits, and the host has some too.
constexpr size_t kMostWeightBytes = size_t{1792} << 20;

/// Leaves untouched the pages that have only zeros, so that the system need not provide them.
class SparseStream : public llvm::raw_pwrite_stream {
 public:
  explicit SparseStream(size_t capacity)
      : capacity_(capacity), data_(static_cast<char*>(llvm::safe_calloc(capacity, 1)), std::free) {}
  ~SparseStream() override { flush(); }

  llvm::StringRef bytes() {
    flush();
    return {data_.get(), size_};
  }

 private:
  void write_impl(const char* bytes, size_t count) override {
    constexpr size_t kPage = 4096;
    if (count > capacity_ - size_) llvm::report_fatal_error("an object file has outgrown its room");
    for (size_t done = 0; done < count; done += kPage) {
      const size_t part = std::min(kPage, count - done);
      char* place = data_.get() + size_ + done;
      if (std::memcmp(place, bytes + done, part) != 0) std::memcpy(place, bytes + done, part);
    }
    size_ += count;
  }
  void pwrite_impl(const char* bytes, size_t count, uint64_t offset) override {
    flush();
    std::memcpy(data_.get() + offset, bytes, count);
  }
  uint64_t current_pos() const override { return size_; }

  const size_t capacity_;
  const std::unique_ptr<char, void (*)(void*)> data_;
  size_t size_ = 0;
};

void write_placeholder(llvm::TargetMachine& backend, const std::string& symbol, size_t bytes,
                       llvm::raw_pwrite_stream& stream) {
  llvm::LLVMContext context;
  const std::unique_ptr<llvm::Module> module = new_module(context, backend);
  llvm::Type* rest =
      llvm::ArrayType::get(llvm::Type::getInt8Ty(context), bytes - std::min(bytes, kMark.size()));
  llvm::Constant* contents = llvm::ConstantStruct::getAnon(
      {llvm::ConstantDataArray::getString(context, kMark, false), llvm::Constant::getNullValue(rest)});
  auto* array = new llvm::GlobalVariable(*module, contents->getType(), true,
                                         llvm::GlobalValue::ExternalLinkage, contents, symbol);
  array->setVisibility(llvm::GlobalValue::HiddenVisibility);
  array->setAlignment(llvm::Align(64));
  write_code(*module, backend, llvm::CodeGenFileType::ObjectFile, stream);
}

}  // namespace

std::string write_archive(llvm::TargetMachine& backend, const std::string& stem, std::string_view code,
                          const std::string& weights_symbol, std::string_view weights) {
  if (weights.size() > kMostWeightBytes) {
    throw std::runtime_error("a library can hold " + std::to_string(kMostWeightBytes >> 20) +
                             " MB of weights, and these take " + std::to_string(weights.size() >> 20) +
                             " MB: keep them outside it");
  }
  const std::string code_name = stem + ".o";
  const std::string weights_name = stem + "_weights.o";
  std::vector<llvm::NewArchiveMember> members;
  members.emplace_back(llvm::MemoryBufferRef(code, code_name));
  SparseStream placeholder(weights.size() + kRoomForHeaders);
  if (!weights_symbol.empty()) {
    write_placeholder(backend, weights_symbol, weights.size(), placeholder);
    members.emplace_back(llvm::MemoryBufferRef(placeholder.bytes(), weights_name));
  }

  std::string archive;
  archive.reserve(code.size() + weights.size() + 2 * kRoomForHeaders);
  llvm::raw_string_ostream stream(archive);
  check(llvm::writeArchiveToStream(stream, members, llvm::SymtabWritingMode::NormalSymtab,
                                   members[0].detectKindFromObject(), /*Deterministic=*/true,
                                   /*Thin=*/false));
  if (!weights_symbol.empty()) {
    // The mark is the last, as only zeros and headers follow it.
    const size_t place = archive.rfind(kMark, archive.size() - weights.size());
    archive.replace(place, weights.size(), weights);
  }
  return archive;
}

}  // namespace rushlight::codegen
