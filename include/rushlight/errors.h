#pragma once

#include <stdexcept>

namespace rushlight {

/// A file is damaged, foreign or needs what this process lacks, or a model cannot be put in one.
class ArchiveError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace rushlight
