/* CUB, kept to one file because it compiles slowly. */
#pragma once

#include "kernels/backend/backend.h"

cudaError_t cuda_sort(cudaStream_t stream, SortPairs *pairs, void *scratch, size_t *scratch_bytes);
cudaError_t cuda_scan(cudaStream_t stream, const uint32_t *in, uint32_t *out, int64_t count, void *scratch,
                      size_t *scratch_bytes);
