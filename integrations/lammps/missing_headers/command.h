#pragma once

#include <pointers.h>

namespace LAMMPS_NS {

/// What LAMMPS calls for a line of input that it finds in `Input::command_map`.
class Command : protected Pointers {
 public:
  using Pointers::Pointers;
  virtual void command(int count, char** words) = 0;
};

}  // namespace LAMMPS_NS
