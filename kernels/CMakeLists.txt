file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(geomd_kernels STATIC ${sources})
geomd_expose(geomd_kernels PUBLIC kernels)
target_link_libraries(geomd_kernels PUBLIC geomd_common ${CMAKE_DL_LIBS})

# libgomp shows false races under ThreadSanitizer.
if(NOT GEOMD_SANITIZE MATCHES "thread")
    find_package(OpenMP COMPONENTS C)
endif()
if(OpenMP_C_FOUND)
    target_link_libraries(geomd_kernels PUBLIC OpenMP::OpenMP_C)
else()
    target_compile_options(geomd_kernels PUBLIC -Wno-unknown-pragmas)
endif()

# The maths leans on fused multiply-add, which x86-64 has only from its third level on.
include(CheckCSourceRuns)
check_c_source_runs("int main(void) { return !(__builtin_cpu_supports(\"avx2\") && __builtin_cpu_supports(\"fma\")); }"
                    BUILD_MACHINE_HAS_AVX2)
option(GEOMD_AVX2 "Compile the CPU backend for processors with AVX2 and FMA" ${BUILD_MACHINE_HAS_AVX2})
if(GEOMD_AVX2)
    target_compile_options(geomd_kernels PRIVATE -march=x86-64-v3)
endif()

# Without this, GCC keeps the branches that stop it from vectorising loops that choose between floats.
target_compile_options(geomd_kernels PRIVATE -fno-trapping-math)

if(GEOMD_CUDA)
    include(${PROJECT_SOURCE_DIR}/cmake/cuda_module.cmake)
endif()
