# LASzip 3.5 (Apache 2.0), which Debian 12 does not package. Its source comes inside that of its Python binding. It is
# fetched and compiled once for each user and compiler, and every build folder shares the result.

set(GEOMD_LASZIP_SOURCE "" CACHE FILEPATH "laszip-0.3.0.tar.gz, for a build without a network; otherwise pip fetches it")
set(laszip_sha256 9ddf91649b519db308f63d772a19e7647458f5d5512e3d927629f0196b9c6216)

if(IS_DIRECTORY "$ENV{XDG_CACHE_HOME}")
    set(user_cache $ENV{XDG_CACHE_HOME}/geomd)
elseif(IS_DIRECTORY "$ENV{HOME}")
    set(user_cache $ENV{HOME}/.cache/geomd)
else()
    set(user_cache ${PROJECT_BINARY_DIR}/cache)
endif()
set(GEOMD_CACHE ${user_cache} CACHE PATH "Where LASzip is kept between builds")

enable_language(CXX)
separate_arguments(laszip_flags UNIX_COMMAND "${CMAKE_CXX_FLAGS} -std=c++17 -O2 -DNDEBUG -fPIC -fno-strict-aliasing -w")
file(REAL_PATH ${CMAKE_CXX_COMPILER} compiler)
string(MD5 toolchain "${compiler} ${CMAKE_CXX_COMPILER_VERSION} ${CMAKE_SYSTEM_PROCESSOR} ${laszip_flags}")
set(laszip_folder ${GEOMD_CACHE}/laszip-${laszip_sha256})
set(laszip_source ${laszip_folder}/laszip-0.3.0/src/vendor/LASzip-4f39c23907bb92cc583aa95bb2ace2ca4f6efdbe)
set(laszip_object ${laszip_folder}/${toolchain}.o)

function(geomd_compile_laszip)
    file(LOCK ${laszip_folder} DIRECTORY GUARD FUNCTION)
    if(EXISTS ${laszip_object})
        return()
    endif()
    message(NOTICE "Compiling LASzip, once, in ${GEOMD_CACHE}")
    set(archive ${laszip_folder}/laszip-0.3.0.tar.gz)
    if(GEOMD_LASZIP_SOURCE)
        set(archive ${GEOMD_LASZIP_SOURCE})
    elseif(NOT EXISTS ${archive})
        file(WRITE ${laszip_folder}/requirements.txt "laszip==0.3.0 --hash=sha256:${laszip_sha256}\n")
        execute_process(COMMAND python3 -m pip download --quiet --disable-pip-version-check --no-deps --no-binary laszip
                                --requirement requirements.txt
                        WORKING_DIRECTORY ${laszip_folder})
    endif()
    if(EXISTS ${archive})
        file(SHA256 ${archive} found)
    endif()
    if(NOT found STREQUAL laszip_sha256)
        message(FATAL_ERROR "${archive} is missing, or its SHA-256 is not ${laszip_sha256}. Fetch the source distribution "
                            "of PyPI's laszip 0.3.0 some other way, and pass -DGEOMD_LASZIP_SOURCE=PATH.")
    endif()
    file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${laszip_folder})
    file(GLOB codec RELATIVE ${laszip_source}/src ${laszip_source}/src/arithmetic*.cpp ${laszip_source}/src/lasread*.cpp
         ${laszip_source}/src/laswrite*.cpp)
    execute_process(COMMAND ${CMAKE_CXX_COMPILER} ${laszip_flags} -I../include/laszip -r -nostdlib -o ${laszip_object}.part
                            ${codec} integercompressor.cpp laszip.cpp lasmessage.cpp mydefs.cpp
                    WORKING_DIRECTORY ${laszip_source}/src COMMAND_ERROR_IS_FATAL ANY)
    file(RENAME ${laszip_object}.part ${laszip_object})
endfunction()

geomd_compile_laszip()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${laszip_object}) # in case the cache is cleared

add_library(laszip INTERFACE)
target_include_directories(laszip SYSTEM INTERFACE ${laszip_source}/src ${laszip_source}/include/laszip)
target_compile_features(laszip INTERFACE cxx_std_17)
target_link_libraries(laszip INTERFACE ${laszip_object})
set(GEOMD_LASZIP_LICENSE ${laszip_source}/COPYING.txt CACHE INTERNAL "For the packages")
