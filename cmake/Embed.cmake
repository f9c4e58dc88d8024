# A script: writes OUTPUT, which defines `embedded` of src/aot/embedded.h for FILES. Each goes by its name,
# less a suffix .bc.
set(text "#include \"aot/embedded.h\"\n\nstd::string_view rushlight::aot::embedded(std::string_view name) {\n")
foreach(path IN LISTS FILES)
  cmake_path(GET path FILENAME name)
  string(REGEX REPLACE "[.]bc$" "" name ${name})
  file(SIZE ${path} size)
  file(READ ${path} bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  string(APPEND text "  if (name == \"${name}\") return {\"${bytes}\", ${size}};\n")
endforeach()
file(WRITE ${OUTPUT} "${text}  return {};\n}\n")
