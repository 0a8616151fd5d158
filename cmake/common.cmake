# Settings that every target shares, and the function that declares a layer.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

add_compile_definitions($<$<COMPILE_LANGUAGE:C>:_GNU_SOURCE> GEOMD_VERSION="${PROJECT_VERSION}"
                        $<$<BOOL:${GEOMD_FAULTS}>:GEOMD_FAULTS>)

# Messages are cut to their buffers on purpose, and tables leave their last members zero.
set(c_flags -Wall -Wextra -Wshadow -Wstrict-prototypes -Wno-unused-parameter -Wno-missing-field-initializers
            -ffp-contract=off -fno-math-errno $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>
            $<$<BOOL:${GEOMD_WERROR}>:-Werror>)
if(GEOMD_FUZZING)
    set(GEOMD_SANITIZE address,undefined,fuzzer-no-link)
    add_compile_definitions(GEOMD_FUZZING)
    list(APPEND c_flags -O1)
endif()
# GCC 12's straight-line vectoriser drops a rounding from double to float and back.
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_C_COMPILER_VERSION MATCHES "^12")
    set(GEOMD_EXACT_ROUNDING -fno-tree-slp-vectorize)
endif()
if(GEOMD_SANITIZE)
    list(APPEND c_flags -fsanitize=${GEOMD_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C>:${c_flags}>")
if(GEOMD_SANITIZE)
    add_link_options($<$<LINK_LANGUAGE:C>:-fsanitize=${GEOMD_SANITIZE}>)
endif()

# Lets a target, and those that link it, include "FOLDER/….h". No target sees the source root, so an include that
# points the wrong way does not compile.
function(geomd_expose target scope folder)
    set(view ${PROJECT_BINARY_DIR}/layers/${folder})
    file(MAKE_DIRECTORY ${view})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${view}/${folder} SYMBOLIC)
    target_include_directories(${target} ${scope} ${view})
endfunction()
