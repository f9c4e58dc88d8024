// Mutates by words and lines too, since changing bytes seldom leaves a program that parses.

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

namespace {

struct Piece {
  size_t start;
  size_t length;
  /// Pieces of one sort can stand for each other.
  int sort;
};

bool in_word(char character) {
  return std::isalnum(static_cast<uint8_t>(character)) != 0 || character == '_';
}

std::vector<Piece> words_of(const std::string& text) {
  std::vector<Piece> words;
  for (size_t start = 1; start < text.size(); ++start) {
    if (!in_word(text[start]) || in_word(text[start - 1])) continue;
    size_t end = start;
    while (end < text.size() && (in_word(text[end]) || text[end] == '.' || text.substr(end, 2) == "::"))
      end += text[end] == ':' ? 2 : 1;
    const bool is_operation = text.substr(start, end - start).find(':') != std::string::npos;
    words.push_back({start, end - start, is_operation ? 0 : text[start - 1]});
    start = end;
  }
  return words;
}

std::vector<Piece> lines_of(const std::string& text) {
  // Inside a file's JSON, a newline is spelled with two characters.
  const std::string newline = text.starts_with('"') ? "\\n" : "\n";
  std::vector<Piece> lines;
  for (size_t start = 0, end = 0; (end = text.find(newline, start + 1)) != std::string::npos; start = end)
    lines.push_back({start, end - start, 0});
  return lines;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  std::mt19937 draw(seed);
  std::string text(data, data + size);
  const bool by_lines = draw() % 3 == 0;
  std::vector<Piece> pieces = by_lines ? lines_of(text) : words_of(text);
  if (pieces.empty() || draw() % 3 == 0) return LLVMFuzzerMutate(data, size, capacity);
  const Piece target = pieces[draw() % pieces.size()];
  std::erase_if(pieces, [&](const Piece& piece) { return piece.sort != target.sort; });
  const Piece source = pieces[draw() % pieces.size()];
  // A line may also be inserted or removed.
  const size_t removed = by_lines && draw() % 2 == 0 ? 0 : target.length;
  const size_t added = by_lines && draw() % 3 == 0 ? 0 : source.length;
  text.replace(target.start, removed, text.substr(source.start, added));
  text.resize(std::min(text.size(), capacity));
  std::ranges::copy(text, data);
  return text.size();
}
