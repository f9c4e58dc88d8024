#include "archive/container.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "archive/json.h"
#include "ir/spelling.h"

namespace rushlight::archive {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are stored as they lie in memory");

constexpr size_t kLengthBytes = 8;
/// Safetensors' own limit.
constexpr size_t kLargestHeader = 100'000'000;
constexpr size_t kAlignment = 64;
constexpr size_t kChecksumDigits = 16;

// Every version starts with these, so that any reader can tell a newer file from a damaged one.
constexpr std::string_view kBeforeChecksum = R"({"__metadata__":{"rushlight.checksum":")";
constexpr std::string_view kBeforeVersion = R"(","rushlight.version":")";
constexpr size_t kChecksummedFrom = kBeforeChecksum.size() + kChecksumDigits;
constexpr const char* kBlobChecksums = "rushlight.tensor_checksums";

std::string checksum(std::string_view bytes) {
  uint64_t hash = XXH3_64bits(bytes.data(), bytes.size());
  std::string digits(kChecksumDigits, '0');
  for (size_t index = kChecksumDigits; index-- > 0; hash >>= 4) digits[index] = "0123456789abcdef"[hash & 15];
  return digits;
}

/// The largest power of two, up to kAlignment, that divides the size.
size_t alignment_of(const Blob& blob) {
  return size_t{1} << std::countr_zero(blob.bytes.size() | kAlignment);
}

/// What a file that does not start as ours do seems to be.
std::string identify(std::string_view file) {
  const auto has = [&](std::string_view text) { return file.find(text) != std::string_view::npos; };
  const std::string_view text =
      file.substr(std::min(file.find_first_not_of(" \t\r\n\xef\xbb\xbf"), file.size()));
  const std::string weights_only =
      "It holds weights and no program: load them into their module, then use rushlight.script and "
      "rushlight.save";
  if (file.empty()) return "the file is empty";
  if (file.starts_with("version https://git-lfs"))
    return "this is a Git LFS pointer, not the file itself; run `git lfs pull`";
  if (file.starts_with("PK\x03\x04")) {
    if (has("/constants.pkl"))
      return "this is a TorchScript archive, not a rushlight file; convert it with `rushlight convert OLD "
             "NEW`, or with rushlight.convert in Python";
    if (has("/archive_format") || has("serialized_exported_program"))
      return "this is a torch.export archive, not a rushlight file";
    if (has("/data.pkl"))
      return "this is a torch.save file, such as a state_dict, not a rushlight file. " + weights_only;
    return "this is a zip archive, not a rushlight file";
  }
  if (file.size() > kLengthBytes && kBeforeChecksum.starts_with(file.substr(kLengthBytes)))
    return "the file is truncated: it ends in its header";
  if (file.size() > kLengthBytes && file.substr(kLengthBytes).starts_with("{\"")) {
    if (has("\"rushlight.")) return "the file is damaged: its header was changed";
    if (has("\"data_offsets\""))
      return "this is a plain safetensors file, not a rushlight file. " + weights_only;
  }
  if (text.starts_with("<!") || text.starts_with("<h") || text.starts_with("<H") ||
      text.starts_with("<?xml")) {
    return "this is an HTML or XML page, not a rushlight file; the download probably failed";
  }
  if (file.size() > 1 && file[0] == '\x80' && file[1] >= 2 && file[1] <= 5)
    return "this is a pickle, such as an old torch.save file, not a rushlight file";
  if (file.size() <= kLengthBytes)
    return "the file is truncated, or not a rushlight file: it has only " + std::to_string(file.size()) +
           " bytes";
  return "this is not a rushlight file";
}

std::string_view checked_header(std::string_view file) {
  require_our_kind(file);
  uint64_t length = 0;
  std::memcpy(&length, file.data(), kLengthBytes);
  if (length > kLargestHeader)
    damaged("its header claims " + std::to_string(length) + " bytes, and may take " +
            std::to_string(kLargestHeader));
  if (length < kChecksummedFrom || (kLengthBytes + length) % kAlignment != 0)
    damaged("the length of its header is impossible");
  if (length > file.size() - kLengthBytes) throw ArchiveError("the file is truncated: it ends in its header");
  const std::string_view header = file.substr(kLengthBytes, length);
  const std::string_view rest = header.substr(kChecksummedFrom);
  if (header.substr(kBeforeChecksum.size(), kChecksumDigits) != checksum(rest))
    damaged("its header, which holds the program, does not match its checksum");
  if (!rest.starts_with(kBeforeVersion)) damaged("it has no format version");
  return header;
}

int checked_version(std::string_view header) {
  const std::string_view rest = header.substr(kChecksummedFrom + kBeforeVersion.size());
  const std::string_view digits = rest.substr(0, rest.find('"'));
  for (int version = 1; version <= kNewestVersion; ++version) {
    if (digits == std::to_string(version)) return version;
  }
  throw ArchiveError("the file has format version " + ir::printable(digits) +
                     ", and this rushlight reads versions 1 to " + std::to_string(kNewestVersion) +
                     "; upgrade to a newer rushlight");
}

}  // namespace

void write_container(const Container& container, const std::function<void(std::string_view)>& sink) {
  // Safetensors allows no gaps, so alignment comes from the order.
  std::vector<const std::pair<const std::string, Blob>*> order;
  order.reserve(container.blobs.size());
  for (const auto& entry : container.blobs) order.push_back(&entry);
  std::ranges::sort(order, {}, [](const auto* entry) {
    return std::pair(kAlignment / alignment_of(entry->second), std::string_view(entry->first));
  });

  std::string entries;
  Json checksums = Json::object();
  size_t offset = 0;
  for (const auto* entry : order) {
    const auto& [name, blob] = *entry;
    const Json description = {
        {"dtype", blob.dtype}, {"shape", blob.shape}, {"data_offsets", {offset, offset + blob.bytes.size()}}};
    entries += "," + Json(name).dump() + ":" + description.dump();
    checksums[name] = checksum(blob.bytes);
    offset += blob.bytes.size();
  }
  Json texts = container.texts;
  texts[kBlobChecksums] = checksums.dump();

  std::string rest = std::string(kBeforeVersion) + std::to_string(container.version) + "\"," +
                     texts.dump().substr(1) + entries + "}";
  while ((kLengthBytes + kChecksummedFrom + rest.size()) % kAlignment != 0) rest += ' ';
  const uint64_t length = kChecksummedFrom + rest.size();
  if (length > kLargestHeader)
    throw ArchiveError("the program takes " + std::to_string(length) +
                       " bytes, and a file's header may take " + std::to_string(kLargestHeader));

  const auto length_bytes = std::bit_cast<std::array<char, kLengthBytes>>(length);
  sink(std::string(length_bytes.data(), kLengthBytes)
           .append(kBeforeChecksum)
           .append(checksum(rest))
           .append(rest));
  for (const auto* entry : order) sink(entry->second.bytes);
}

void require_our_kind(std::string_view file) {
  if (file.size() <= kLengthBytes || !file.substr(kLengthBytes).starts_with(kBeforeChecksum))
    throw ArchiveError(identify(file));
}

Container read_container(std::string_view file) {
  const std::string_view header_text = checked_header(file);
  const int version = checked_version(header_text);
  const std::string_view data = file.substr(kLengthBytes + header_text.size());
  Json header = parse_json(header_text);
  Container container{.version = version,
                      .texts = header.at("__metadata__").get<std::map<std::string, std::string>>()};
  header.erase("__metadata__");

  std::vector<std::tuple<size_t, size_t, std::string>> spans;
  for (const auto& [name, entry] : header.items())
    spans.emplace_back(entry.at("data_offsets").at(0), entry.at("data_offsets").at(1), name);
  std::ranges::sort(spans);
  size_t expected = 0;
  for (const auto& [begin, end, name] : spans) {
    if (begin != expected || end < begin) damaged("the offsets of " + ir::quote(name) + " are out of range");
    expected = end;
  }
  if (expected > data.size())
    throw ArchiveError("the file is truncated: " + std::to_string(expected - data.size()) +
                       " bytes are missing");
  if (expected < data.size()) damaged(std::to_string(data.size() - expected) + " bytes follow its end");

  const Json checksums = parse_json(container.texts[kBlobChecksums]);
  for (const auto& [begin, end, name] : spans) {
    const Blob blob{header[name].at("dtype"), header[name].at("shape"), data.substr(begin, end - begin)};
    if (checksums.at(name) != checksum(blob.bytes))
      damaged("the data of " + ir::quote(name) + " does not match its checksum");
    container.blobs.emplace(name, blob);
  }
  return container;
}

}  // namespace rushlight::archive
