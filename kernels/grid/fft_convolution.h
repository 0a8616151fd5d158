/* The host's side of fft.h. */
#pragma once

#include "kernels/backend/compute.h"
#include "kernels/grid/volume.h"

/* The device memory, of at most `room`, that is best for this block; 0 if no tile fits. A smaller block needs no more.
 */
size_t fft_convolution_bytes(const Tuning *tuning, const int32_t kernel_size[3], Block block, size_t room);

/* `weights` are on the host, and `input` is plain float. It holds no more than `room`. */
Status fft_convolve(Compute *compute, const float *weights, const int32_t kernel_size[3], size_t room,
                    const Volume *input, Block block, float *output);
