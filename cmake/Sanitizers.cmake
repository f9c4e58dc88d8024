# RUSHLIGHT_SANITIZE instruments the library and the programs. The code generator is left as it is, since
# LLVM's headers and its prebuilt libraries must agree on instrumentation.
set(RUSHLIGHT_SANITIZE "" CACHE STRING "address (with UBSan and the fuzzers), thread, or nothing")
if(NOT RUSHLIGHT_SANITIZE)
  return()
elseif(RUSHLIGHT_SANITIZE STREQUAL "address")
  # The checks of vptr and function need instrumented callees, and libtorch has none.
  set(sanitizer_flags -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize=vptr,function
    -fno-sanitize-recover=undefined)
  add_subdirectory(tests/fuzz)
elseif(RUSHLIGHT_SANITIZE STREQUAL "thread")
  set(sanitizer_flags -fsanitize=thread)
else()
  message(FATAL_ERROR "RUSHLIGHT_SANITIZE is '${RUSHLIGHT_SANITIZE}', but must be address or thread.")
endif()

foreach(target ${library_targets} rushlight rushlight-run rushlight-opt ${fuzzers})
  target_compile_options(${target} PRIVATE ${sanitizer_flags} -O1 -gline-tables-only -fno-omit-frame-pointer
    -D_GLIBCXX_ASSERTIONS)
  target_link_options(${target} PRIVATE ${sanitizer_flags})
endforeach()
