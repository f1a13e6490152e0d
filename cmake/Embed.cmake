# Run by rm_embed: writes FILES to OUTPUT as the C table SYMBOL.
set(arrays "")
set(rows "")
set(i 0)
foreach(file IN LISTS FILES)
  get_filename_component(name "${file}" NAME)
  file(READ "${file}" hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  string(APPEND arrays "_Alignas(8) static const unsigned char file${i}[] = {${bytes}0};\n")
  string(APPEND rows "    {\"${name}\", (const char *)file${i}, sizeof(file${i}) - 1},\n")
  math(EXPR i "${i} + 1")
endforeach()
file(WRITE "${OUTPUT}" "#include \"base/asset.h\"\n${arrays}"
                       "const struct rm_asset ${SYMBOL}[] = {\n${rows}    {0}};\n")
