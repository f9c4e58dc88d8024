# Defaults for what the user has not chosen. Included before project().

# Clang is preferred. scikit-build-core fills an empty CXX with the compiler that built Python, so a plain
# g++ there is not taken for a choice: CMAKE_CXX_COMPILER is.
if(NOT DEFINED CMAKE_CXX_COMPILER AND "$ENV{CXX}" MATCHES "^((.*-gnu-)?g[+][+]( .*)?)?$")
  find_program(RUSHLIGHT_CLANG NAMES clang++-19 clang++-20 clang++-21 clang++-22)
  if(RUSHLIGHT_CLANG)
    set(CMAKE_CXX_COMPILER ${RUSHLIGHT_CLANG})
  endif()
endif()

if(NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  find_program(RUSHLIGHT_CCACHE ccache)
  if(RUSHLIGHT_CCACHE)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${RUSHLIGHT_CCACHE})
  endif()
endif()

set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build")
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "Flags of a release build")
