# Writes the table of daemon/console/console.h, and sets console_source to that file. The assembler takes in the bytes.

set(media_type_html text/html)
set(media_type_css text/css)
set(media_type_js text/javascript)

# console/three.js is made of the system's three.js, its orbit controls, and its licence.
find_path(GEOMD_THREE three.min.js PATHS /usr/share ${CMAKE_PREFIX_PATH} PATH_SUFFIXES javascript/three REQUIRED
          DOC "three.js r111, as in Debian's libjs-three")
set(licence ${CMAKE_CURRENT_SOURCE_DIR}/console/THREE-LICENSE)
set(library ${GEOMD_THREE}/three.min.js)
set(controls ${GEOMD_THREE}/examples/js/controls/OrbitControls.js)
foreach(part licence library controls)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${${part}})
    file(READ ${${part}} ${part})
endforeach()
file(CONFIGURE OUTPUT three.js CONTENT "/*\n@licence@*/\n@library@;\n@controls@" @ONLY)

file(GLOB console_files CONFIGURE_DEPENDS console/*.html console/*.css console/*.js)
list(APPEND console_files ${CMAKE_CURRENT_BINARY_DIR}/three.js)
set(contents "")
set(rows "")
foreach(file IN LISTS console_files)
    cmake_path(GET file FILENAME name)
    string(REGEX MATCH "[a-z]+$" extension ${name})
    string(REPLACE "/console/index.html" "/" path /console/${name})
    string(MAKE_C_IDENTIFIER console_${name} symbol)
    string(APPEND contents "__asm__(\".pushsection .rodata\\n${symbol}: .incbin \\\"${file}\\\"\\n.byte 0\\n.popsection\");\n"
                           "extern const char ${symbol}[] __attribute__((visibility(\"hidden\")));\n")
    string(APPEND rows "{\"${path}\", \"${media_type_${extension}}; charset=utf-8\", ${symbol}},\n")
endforeach()

set(console_source ${CMAKE_CURRENT_BINARY_DIR}/console_files.c)
file(CONFIGURE OUTPUT ${console_source} @ONLY
     CONTENT "#include \"daemon/console/console.h\"\n@contents@const ConsoleFile console_files[] = {\n@rows@{0}};\n")
set_property(SOURCE ${console_source} PROPERTY OBJECT_DEPENDS ${console_files})
