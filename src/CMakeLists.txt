# One target for each folder. A folder may include only those that it USES, and what they use, and
# libtorch, LLVM or Python only where its line says so.
# scripts/layers.py reads these lines, and `make lint` runs it.

# The compiler. It needs nothing of libtorch, Python or the interpreter.
rushlight_folder(ir)
rushlight_folder(operators USES ir)
rushlight_folder(passes USES operators)
rushlight_folder(kernel)
rushlight_folder(primitives USES ir kernel)
rushlight_folder(rewrites USES primitives)
rushlight_folder(autodiff USES primitives)
rushlight_folder(lowering USES passes autodiff rewrites)
rushlight_folder(schedule USES primitives)
rushlight_folder(loops USES schedule)
rushlight_folder(codegen OWN_BUILD LLVM USES loops)
rushlight_folder(cuda IN codegen/gpu USES loops)
rushlight_folder(aot USES lowering loops codegen)
include(${PROJECT_SOURCE_DIR}/cmake/Runtime.cmake)

# The run time, and what users call.
rushlight_folder(values TORCH USES ir)
rushlight_folder(aten TORCH USES values passes)
rushlight_folder(interpreter TORCH USES aten)
rushlight_folder(cuda_pool OWN_BUILD TORCH)
rushlight_folder(jit TORCH USES interpreter lowering loops codegen cuda cuda_pool)
rushlight_folder(placement TORCH USES jit)
rushlight_folder(archive TORCH USES jit)
rushlight_folder(freezing TORCH USES archive)
rushlight_folder(quantizing TORCH USES freezing)
rushlight_folder(api TORCH USES placement quantizing aot)
foreach(folder jit api)
  target_compile_definitions(rushlight_${folder} PRIVATE RUSHLIGHT_VERSION="${PROJECT_VERSION}")
endforeach()

# The library that hosts link. It holds everything but the frontend and LLVM.
add_library(rushlight SHARED ${library_objects})
target_link_libraries(rushlight PUBLIC rushlight_torch PRIVATE ${CMAKE_DL_LIBS})

if(RUSHLIGHT_PYTHON)
  rushlight_folder(frontend OWN_BUILD PYTHON USES interpreter)
  rushlight_folder(bindings OWN_BUILD PYTHON TORCH USES api frontend)
endif()
set(library_targets ${library_targets} PARENT_SCOPE)
