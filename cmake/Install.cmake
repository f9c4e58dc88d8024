# In a wheel the prefix is the package's folder, beside torch's, and the programs go to the environment's bin.
if(SKBUILD)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
      "import os, sysconfig as s; print(os.path.relpath(s.get_path('platlib'), s.get_path('scripts')))"
    OUTPUT_VARIABLE packages_from_programs OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(program_folder ${SKBUILD_SCRIPTS_DIR})
  set(program_rpath $ORIGIN/${packages_from_programs}/rushlight/lib $ORIGIN/${packages_from_programs}/torch/lib)
  set(library_rpath $ORIGIN/../../torch/lib)
  set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN/lib;$ORIGIN/../torch/lib")
  install(TARGETS _core DESTINATION .)
else()
  set(program_folder bin)
  set(program_rpath $ORIGIN/../lib ${TORCH_ROOT}/lib)
  set(library_rpath ${TORCH_ROOT}/lib)
endif()

set_target_properties(rushlight PROPERTIES INSTALL_RPATH "${library_rpath}")
set_target_properties(rushlight-run PROPERTIES INSTALL_RPATH "${program_rpath}")
install(TARGETS rushlight DESTINATION lib)
# The library looks for the plugin beside itself.
if(TARGET rushlight_codegen)
  install(TARGETS rushlight_codegen DESTINATION lib)
endif()
install(TARGETS rushlight-run rushlight-opt DESTINATION ${program_folder})
install(DIRECTORY include/rushlight DESTINATION include)
