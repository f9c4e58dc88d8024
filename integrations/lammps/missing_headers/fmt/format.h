#pragma once

// LAMMPS's headers of 2021 name these in templates that the plug-in never uses.
namespace fmt {

class string_view;  // NOLINT(readability-identifier-naming)
class format_args;  // NOLINT(readability-identifier-naming)

template <typename... Arguments, typename... Given>
format_args make_args_checked(const Given&...);

}  // namespace fmt
