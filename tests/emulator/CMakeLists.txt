# The emulated GPU: the CUDA module's own sources, compiled by the host's compiler against include/cuda_runtime.h.
enable_language(CXX)

# Sets `rewritten` to a copy of a source, in which rewrite.sed has replaced what is not C++.
set(copies ${CMAKE_CURRENT_BINARY_DIR}/rewritten)
function(rewrite source)
    string(REGEX REPLACE "\\.(c|cu)$" ".\\1.cc" copy ${copies}/${source})
    cmake_path(GET copy PARENT_PATH folder)
    file(MAKE_DIRECTORY ${folder})
    add_custom_command(OUTPUT ${copy}
                       COMMAND sed -E -z -e "1s|^|#line 1 \"${source}\"\\n|" -f tests/emulator/rewrite.sed ${source} > ${copy}
                       DEPENDS ${PROJECT_SOURCE_DIR}/${source} rewrite.sed
                       WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMENT "Rewriting ${source}" VERBATIM)
    set(rewritten ${copy} PARENT_SCOPE)
endfunction()

add_library(emulator OBJECT blocks.cc runtime.cc)
geomd_expose(emulator PUBLIC common)
target_include_directories(emulator PUBLIC include ${copies})
target_compile_features(emulator PUBLIC cxx_std_20)
# -O1 gives the least time for building and running together. The last definition keeps <cmath>'s special functions
# out, which would take longer to parse than most kernels.
target_compile_options(emulator PUBLIC -O1 -g1 -fvisibility=hidden -fno-exceptions -fno-strict-aliasing -fno-math-errno
                       -ffp-contract=off -fcf-protection=none $<$<BOOL:${GEOMD_AVX2}>:-march=x86-64-v3>
                       INTERFACE -include cuda_runtime.h -D_GLIBCXX_BITS_SPECFUN_H)
target_compile_options(emulator PRIVATE -Wall -Wextra $<$<BOOL:${GEOMD_WERROR}>:-Werror>)

set(kernels ${PROJECT_SOURCE_DIR}/kernels)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${kernels}/*.cu ${kernels}/*_kernels.c
     ${kernels}/*.h)
add_library(geomd_emulated MODULE)
foreach(source IN LISTS sources)
    rewrite(${source})
    target_sources(geomd_emulated PRIVATE ${rewritten})
endforeach()
set_target_properties(geomd_emulated PROPERTIES PREFIX "" OUTPUT_NAME geomd-emulated
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/geomd)
target_link_libraries(geomd_emulated PRIVATE emulator ${CMAKE_DL_LIBS})
target_link_options(geomd_emulated PRIVATE LINKER:--no-undefined)

rewrite(tests/emulator/emulator_test.cu)
add_executable(emulator_test ${rewritten})
target_link_libraries(emulator_test PRIVATE emulator PkgConfig::CHECK ${CMAKE_DL_LIBS})
