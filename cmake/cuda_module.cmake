# The CUDA backend and every kernel, as a module that links only the static runtime.

find_program(CMAKE_CUDA_COMPILER NAMES $ENV{CUDACXX} nvcc HINTS $ENV{CUDA_PATH}/bin PATHS /usr/local/cuda/bin)
if(NOT CMAKE_CUDA_COMPILER)
    message(STATUS "nvcc was not found, so only the CPU backend is built.")
    return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                    OUTPUT_VARIABLE capabilities ERROR_QUIET)
    string(REGEX MATCH "^[0-9]+\\.[0-9]" capability "${capabilities}")
    string(REPLACE "." "" architecture "${capability}")
    if(NOT architecture)
        set(architecture 90)
    endif()
    set(CMAKE_CUDA_ARCHITECTURES ${architecture} CACHE STRING "This machine's GPU, else Hopper; packages use all-major")
endif()

# An nvcc that is too old for the code, the card or the host's compiler would stop the whole build.
if(NOT CMAKE_CUDA_COMPILER_WORKS)
    string(REGEX MATCH "^[0-9]+" first_architecture "${CMAKE_CUDA_ARCHITECTURES}")
    set(trial_flags -std=c++20)
    if(first_architecture)
        list(APPEND trial_flags -arch=sm_${first_architecture})
    endif()
    if(CMAKE_CUDA_HOST_COMPILER)
        list(APPEND trial_flags -ccbin ${CMAKE_CUDA_HOST_COMPILER})
    endif()
    file(WRITE ${PROJECT_BINARY_DIR}/cuda/trial.cu "__global__ void trial() {}\n")
    execute_process(COMMAND ${CMAKE_CUDA_COMPILER} ${trial_flags} -c trial.cu WORKING_DIRECTORY ${PROJECT_BINARY_DIR}/cuda
                    RESULT_VARIABLE trial_failed OUTPUT_VARIABLE complaint ERROR_VARIABLE complaint)
    if(trial_failed)
        message(WARNING "Only the CPU backend is built. The GPU's needs CUDA 12 or later, in a version that knows the card "
                        "and the host's compiler, and ${CMAKE_CUDA_COMPILER} says: ${complaint}")
        unset(CMAKE_CUDA_COMPILER CACHE)
        return()
    endif()
endif()
enable_language(CUDA)

# CMake gives a file one language, so nvcc reaches each *_kernels.c through a one-line .cu file.
file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS *.cu)
file(GLOB_RECURSE shared_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} *_kernels.c)
foreach(source IN LISTS shared_sources)
    set(wrapper ${PROJECT_BINARY_DIR}/cuda/${source}u)
    file(CONFIGURE OUTPUT ${wrapper} CONTENT "#include \"${source}\"\n")
    list(APPEND cuda_sources ${wrapper})
endforeach()

add_library(geomd_cuda MODULE ${cuda_sources})
geomd_expose(geomd_cuda PRIVATE common)
geomd_expose(geomd_cuda PRIVATE kernels)
set_target_properties(geomd_cuda PROPERTIES PREFIX "" OUTPUT_NAME geomd-cuda
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/geomd
                      CUDA_RUNTIME_LIBRARY Static CUDA_VISIBILITY_PRESET hidden)
# Diagnostic 177 is about the header functions that a file leaves unused.
target_compile_options(geomd_cuda PRIVATE -std=c++20 -lineinfo --diag-suppress=177
                       $<$<BOOL:${GEOMD_WERROR}>:--Werror=all-warnings>)
target_link_libraries(geomd_cuda PRIVATE ${CMAKE_DL_LIBS})
# Dropping the unused parts of libstdc++ also drops their need for the newest glibc.
target_link_options(geomd_cuda PRIVATE LINKER:--no-undefined,--exclude-libs,ALL,--gc-sections -static-libstdc++)
