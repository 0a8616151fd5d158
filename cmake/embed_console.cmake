# Writes the table of daemon/console/console.h, and sets console_source to that file.

set(media_type_html text/html)
set(media_type_css text/css)
set(media_type_js text/javascript)

file(GLOB console_files CONFIGURE_DEPENDS console/*.html console/*.css console/*.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${console_files})
set(rows "")
foreach(file IN LISTS console_files)
    cmake_path(GET file FILENAME name)
    string(REGEX MATCH "[a-z]+$" extension ${name})
    string(REPLACE "/console/index.html" "/" path /console/${name})
    file(SIZE ${file} size)
    file(READ ${file} digits HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" escaped ${digits})
    string(APPEND rows "{\"${path}\", \"${media_type_${extension}}; charset=utf-8\", \"${escaped}\", ${size}},\n")
endforeach()

set(console_source ${CMAKE_CURRENT_BINARY_DIR}/console_files.c)
file(CONFIGURE OUTPUT ${console_source} @ONLY
     CONTENT "#include \"daemon/console/console.h\"\nconst ConsoleFile console_files[] = {\n@rows@{0}};\n")
