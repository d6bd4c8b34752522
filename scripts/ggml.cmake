# Mends the build of llama.cpp's crate on some platforms. .cargo/config.toml includes this.

# The crate links CUDA's static libraries, but looks for them only in NVIDIA's default folders and
# in its own output. So put those of the toolkit that CMake compiles with there.
if(GGML_CUDA AND NOT WIN32 AND NOT BUILD_SHARED_LIBS)
    find_package(CUDAToolkit REQUIRED)
    foreach(name cudart_static cublas_static cublasLt_static culibos)
        if(NOT CUDA_${name}_LIBRARY)
            message(FATAL_ERROR "The CUDA toolkit of ${CUDAToolkit_BIN_DIR} lacks lib${name}.a. "
                "Install its static libraries, or set CUDA_PATH to another toolkit.")
        endif()
        file(CREATE_LINK "${CUDA_${name}_LIBRARY}" "${CMAKE_INSTALL_PREFIX}/lib${name}.a" SYMBOLIC)
    endforeach()
endif()

# Unless the build is native, the crate overrides this with plain armv8-a, which has no dot products.
if(DEFINED ENV{GGML_CPU_ARM_ARCH})
    set(GGML_CPU_ARM_ARCH "$ENV{GGML_CPU_ARM_ARCH}" CACHE STRING "" FORCE)
endif()

# CMake may find Homebrew's OpenMP, which the crate does not link.
if(APPLE)
    set(GGML_OPENMP OFF CACHE BOOL "" FORCE)
endif()

if(MINGW)
    # ggml drops the prefix on Windows, and the crate finds libraries by it.
    cmake_language(DEFER CALL set_target_properties ggml ggml-base ggml-cpu PROPERTIES PREFIX lib)
    # GCC does not align the stack for AVX there, so an aligned move would crash.
    add_compile_options($<$<C_COMPILER_ID:GNU>:-Wa,-muse-unaligned-vector-move>)
    # Debian 12's headers lack these. Those for a process have the same layout and values.
    include(CheckSymbolExists)
    check_symbol_exists(THREAD_POWER_THROTTLING_CURRENT_VERSION windows.h HAS_THREAD_THROTTLING)
    if(NOT HAS_THREAD_THROTTLING)
        foreach(name STATE CURRENT_VERSION EXECUTION_SPEED)
            add_compile_definitions(THREAD_POWER_THROTTLING_${name}=PROCESS_POWER_THROTTLING_${name})
        endforeach()
    endif()
endif()
