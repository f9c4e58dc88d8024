#pragma once

#include <memory>
#include <vector>

#include "runtime/python/routines.h"

namespace rushlight::runtime {

/// The built-ins that read and set grad mode, inference mode and autocast.
std::vector<Routine> mode_builtins();

/// Raises a TypeError for anything but a dtype.
c10::ScalarType to_dtype(const Value& value);

/// Lives as long as a call. A refusal runs no `finally`, so the modes that the call had set are put back
/// here.
class ModeKeeper {
 public:
  ModeKeeper();
  ModeKeeper(const ModeKeeper&) = delete;
  ModeKeeper& operator=(const ModeKeeper&) = delete;
  ~ModeKeeper();

  void restore() const;
  /// Called before a mode is changed. Most calls change none, and then keep nothing.
  static void remember();

 private:
  struct Modes;

  ModeKeeper* outer_;
  std::unique_ptr<Modes> before_;
};

}  // namespace rushlight::runtime
