# The code generator is a plugin, so that LLVM costs nothing until it is needed. LLVM is linked
# statically and hidden, because hosts often carry another one. Without LLVM all is interpreted.
find_program(LLVM_CONFIG NAMES llvm-config-19 llvm-config-20 llvm-config-21 llvm-config-22 llvm-config)
if(LLVM_CONFIG)
  function(ask_llvm variable)
    execute_process(COMMAND ${LLVM_CONFIG} ${ARGN}
      OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    separate_arguments(answer UNIX_COMMAND "${answer}")
    set(${variable} ${answer} PARENT_SCOPE)
  endfunction()
  ask_llvm(llvm_version --version)
endif()
if(NOT LLVM_CONFIG OR llvm_version VERSION_LESS 19)
  message(WARNING "LLVM 19 or newer was not found, so rushlight will not generate machine code.")
  return()
endif()

ask_llvm(llvm_headers --includedir)
ask_llvm(llvm_libraries --link-static --libfiles orcjit native instcombine scalaropts passes
  vectorize ipo linker bitreader object x86 aarch64 webassembly)
# Debian lists Polly here, but ships it in another package. Nothing of it is used.
list(FILTER llvm_libraries EXCLUDE REGEX "Polly")
ask_llvm(llvm_system_libraries --link-static --system-libs)
list(FILTER llvm_system_libraries EXCLUDE REGEX "z3|xml2")

file(GLOB_RECURSE codegen_sources CONFIGURE_DEPENDS cpu/*.cpp)
add_library(rushlight_codegen MODULE ${codegen_sources})
target_include_directories(rushlight_codegen SYSTEM PRIVATE ${llvm_headers})
target_link_libraries(rushlight_codegen PRIVATE ${llvm_libraries} ${llvm_system_libraries})
target_compile_options(rushlight_codegen PRIVATE -fno-rtti)
target_link_options(rushlight_codegen PRIVATE
  LINKER:--exclude-libs,ALL LINKER:--gc-sections LINKER:--no-undefined LINKER:--strip-debug
  LINKER:--wrap=__cxa_atexit)
set_target_properties(rushlight_codegen PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
