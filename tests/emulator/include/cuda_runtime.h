/* Stands in for the toolkit's header: the part of the runtime that geomd calls, with the toolkit's error numbers. */
#pragma once

#include "intrinsics.h"

#define EMULATED_ERRORS(X)                    \
    X(cudaSuccess, 0)                         \
    X(cudaErrorInvalidValue, 1)               \
    X(cudaErrorMemoryAllocation, 2)           \
    X(cudaErrorInvalidConfiguration, 9)       \
    X(cudaErrorInvalidDevice, 101)            \
    X(cudaErrorECCUncorrectable, 214)         \
    X(cudaErrorContained, 226)                \
    X(cudaErrorSymbolNotFound, 500)           \
    X(cudaErrorNotReady, 600)                 \
    X(cudaErrorIllegalAddress, 700)           \
    X(cudaErrorLaunchTimeout, 702)            \
    X(cudaErrorAssert, 710)                   \
    X(cudaErrorHardwareStackError, 714)       \
    X(cudaErrorIllegalInstruction, 715)       \
    X(cudaErrorMisalignedAddress, 716)        \
    X(cudaErrorInvalidAddressSpace, 717)      \
    X(cudaErrorInvalidPc, 718)                \
    X(cudaErrorLaunchFailure, 719)            \
    X(cudaErrorNotSupported, 801)             \
    X(cudaErrorMpsClientTerminated, 810)      \
    X(cudaErrorStreamCaptureUnsupported, 900) \
    X(cudaErrorExternalDevice, 911)           \
    X(cudaErrorUnknown, 999)

#define EMULATED_ERROR_NUMBER(name, number) name = number,
enum cudaError_t { EMULATED_ERRORS(EMULATED_ERROR_NUMBER) };

cudaError_t cudaGetLastError();
const char *cudaGetErrorName(cudaError_t error);
const char *cudaGetErrorString(cudaError_t error);

/* ---- The device ---- */

struct cudaDeviceProp {
    char name[256];
    int major, minor, multiProcessorCount, integrated;
};
struct cudaFuncAttributes {
};
enum cudaDeviceAttr { cudaDevAttrMemoryPoolsSupported };

cudaError_t cudaSetDevice(int ordinal);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int ordinal);
cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute, int ordinal);
cudaError_t cudaDriverGetVersion(int *version);
cudaError_t cudaRuntimeGetVersion(int *version);
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes, void (*kernel)());

/* ---- Memory ---- */

typedef struct CUmemPoolHandle_st *cudaMemPool_t;
enum { cudaMemAllocationTypePinned, cudaMemLocationTypeDevice, cudaHostRegisterDefault };
enum cudaMemPoolAttr { cudaMemPoolAttrReleaseThreshold, cudaMemPoolReuseAllowInternalDependencies };
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice, cudaMemcpyDefault };
struct cudaMemPoolProps {
    int allocType;
    struct {
        int type, id;
    } location;
};

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes);
cudaError_t cudaMalloc(void **memory, size_t bytes);
cudaError_t cudaFree(void *memory);
cudaError_t cudaMallocHost(void **memory, size_t bytes);
cudaError_t cudaFreeHost(void *memory);
cudaError_t cudaHostRegister(void *memory, size_t bytes, unsigned flags);
cudaError_t cudaHostUnregister(void *memory);
cudaError_t cudaMemPoolCreate(cudaMemPool_t *pool, const cudaMemPoolProps *properties);
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void *value);
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t bytes);
cudaError_t cudaMallocFromPoolAsync(void **memory, size_t bytes, cudaMemPool_t pool, cudaStream_t stream);
cudaError_t cudaFreeAsync(void *memory, cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream);
cudaError_t cudaMemsetAsync(void *memory, int byte, size_t bytes, cudaStream_t stream);

/* ---- Streams, events and graphs ---- */

typedef struct CUevent_st *cudaEvent_t;
typedef struct CUgraph_st *cudaGraph_t, *cudaGraphExec_t;
enum { cudaStreamNonBlocking = 1, cudaEventDefault = 0, cudaEventDisableTiming = 2 };
enum cudaStreamCaptureMode { cudaStreamCaptureModeThreadLocal };

cudaError_t cudaDeviceGetStreamPriorityRange(int *lowest, int *highest);
cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event);

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags);
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaEventSynchronize(cudaEvent_t event);
cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t from, cudaEvent_t to);

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph);
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *instance, cudaGraph_t graph, unsigned long long flags);
cudaError_t cudaGraphLaunch(cudaGraphExec_t instance, cudaStream_t stream);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t instance);
