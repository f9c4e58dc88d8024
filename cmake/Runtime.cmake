# The runtime of standalone libraries is compiled to bitcode for each target now, so that `rushlight build` needs
# no C compiler. LLVM reads no bitcode that is newer than itself, so the Clang is that of the plugin's LLVM.
set(runtime_folder ${PROJECT_SOURCE_DIR}/src/aot/runtime)
set(embedded_files ${runtime_folder}/context.h ${runtime_folder}/host.c)

if(TARGET rushlight_codegen)
  execute_process(COMMAND ${LLVM_CONFIG} --bindir
    OUTPUT_VARIABLE llvm_programs OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  find_program(RUSHLIGHT_RUNTIME_CLANG clang PATHS ${llvm_programs} NO_DEFAULT_PATH)
  if(NOT RUSHLIGHT_RUNTIME_CLANG)
    message(WARNING "There is no clang in ${llvm_programs}, so `rushlight build` will not work.")
  endif()
endif()

# The names and the triples are those of src/codegen/cpu/targets.h.
function(rushlight_runtime name triple)
  file(GLOB headers ${runtime_folder}/*.h)
  set(bitcode ${CMAKE_CURRENT_BINARY_DIR}/${name}.bc)
  # It is optimised later, with a library's table known.
  add_custom_command(OUTPUT ${bitcode} DEPENDS ${runtime_folder}/runtime.c ${headers} VERBATIM
    COMMAND ${RUSHLIGHT_RUNTIME_CLANG} --target=${triple} ${ARGN} -std=c11 -Wall -Wextra
      -Wno-missing-field-initializers -ffreestanding -nostdlibinc -fno-stack-protector -fno-strict-aliasing
      -fno-ident -O2 -Xclang -disable-llvm-passes -emit-llvm -c ${runtime_folder}/runtime.c -o ${bitcode})
  set(embedded_files ${embedded_files} ${bitcode} PARENT_SCOPE)
endfunction()

if(TARGET rushlight_codegen AND RUSHLIGHT_RUNTIME_CLANG)
  rushlight_runtime(x86_64-linux x86_64-unknown-linux-gnu -march=x86-64 -fPIC)
  rushlight_runtime(aarch64-linux aarch64-unknown-linux-gnu -mno-outline-atomics -fPIC)
  rushlight_runtime(wasm32 wasm32-unknown-wasi -msimd128 -mnontrapping-fptoint -mbulk-memory)
  rushlight_runtime(x86_64-windows x86_64-w64-windows-gnu -march=x86-64)
  rushlight_runtime(aarch64-macos arm64-apple-macosx11.0.0 -mno-outline-atomics)
endif()

set(embedded_source ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
add_custom_command(OUTPUT ${embedded_source} DEPENDS ${embedded_files} ${CMAKE_CURRENT_LIST_DIR}/Embed.cmake VERBATIM
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${embedded_source} "-DFILES=${embedded_files}"
    -P ${CMAKE_CURRENT_LIST_DIR}/Embed.cmake)
target_sources(rushlight_aot PRIVATE ${embedded_source})
