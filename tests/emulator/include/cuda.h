/* Stands in for the driver's header: the calls that map another process's memory. Here that memory is a memfd. */
#pragma once

#include <stddef.h>

typedef unsigned long long CUdeviceptr, CUmemGenericAllocationHandle;
enum CUresult { CUDA_SUCCESS, CUDA_ERROR_INVALID_VALUE };
enum { CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, CU_MEM_LOCATION_TYPE_DEVICE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
struct CUmemAccessDesc {
    struct {
        int type, id;
    } location;
    int flags;
};

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *descriptor, int type);
CUresult cuMemRelease(CUmemGenericAllocationHandle handle);
CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags);
CUresult cuMemAddressFree(CUdeviceptr address, size_t size);
CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags);
CUresult cuMemUnmap(CUdeviceptr address, size_t size);
CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *access, size_t count);

/* The real module looks these up in libcuda. */
#define DRIVER(name) name
