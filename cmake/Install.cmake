# In a wheel the prefix is the package's folder, beside torch's, and the programs go to the environment's bin.
if(SKBUILD)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
      "import os, sysconfig as s; print(os.path.relpath(s.get_path('platlib'), s.get_path('scripts')))"
    OUTPUT_VARIABLE packages_from_programs OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(program_folder ${SKBUILD_SCRIPTS_DIR})
  set(program_rpath $ORIGIN/${packages_from_programs}/rushlight/lib $ORIGIN/${packages_from_programs}/torch/lib)
  set(library_rpath $ORIGIN/../../torch/lib)
  set(installed_torch_root ../torch)
  if(NOT torch_folder STREQUAL "${TORCH_ROOT}/lib")
    # Conda keeps libtorch, and what it needs, in the environment's own lib.
    list(PREPEND program_rpath $ORIGIN/../lib)
    list(PREPEND library_rpath $ORIGIN/../../../..)
  endif()
  set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN/lib;$ORIGIN/../torch/lib")
  install(TARGETS _core DESTINATION .)
else()
  set(program_folder bin)
  set(program_rpath $ORIGIN/../lib ${torch_folder})
  set(library_rpath ${torch_folder})
  set(installed_torch_root ${TORCH_ROOT})
endif()

set_target_properties(rushlight PROPERTIES INSTALL_RPATH "${library_rpath}")
set_target_properties(rushlight-run rushlight-opt PROPERTIES INSTALL_RPATH "${program_rpath}")
install(TARGETS rushlight DESTINATION lib)
# The library looks for the plugins beside itself.
if(TARGET rushlight_cuda_pool)
  set_target_properties(rushlight_cuda_pool PROPERTIES INSTALL_RPATH "${library_rpath}")
  install(TARGETS rushlight_cuda_pool DESTINATION lib)
endif()
if(TARGET rushlight_codegen)
  install(TARGETS rushlight_codegen DESTINATION lib)
endif()
install(TARGETS rushlight-run rushlight-opt DESTINATION ${program_folder})
install(DIRECTORY include/rushlight DESTINATION include)

include(CMakePackageConfigHelpers)
set(package_folder ${PROJECT_BINARY_DIR}/lib/cmake/rushlight)
configure_file(cmake/rushlightConfig.cmake.in ${package_folder}/rushlightConfig.cmake @ONLY)
configure_file(cmake/InspectTorch.cmake ${package_folder} COPYONLY)
# Every release keeps the interface of the earlier ones.
write_basic_package_version_file(${package_folder}/rushlightConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(DIRECTORY ${package_folder} DESTINATION lib/cmake)
