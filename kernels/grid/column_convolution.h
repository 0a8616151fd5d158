/* The host's side of column_fft.h, with the same terms as fft_convolution.h. */
#pragma once

#include "kernels/backend/compute.h"
#include "kernels/grid/volume.h"

/* Also 0 for a kernel that is too long on some axis. */
size_t column_convolution_bytes(const int32_t kernel_size[3], Block block, size_t room);

Status column_convolve(Compute *compute, const float *weights, const int32_t kernel_size[3], size_t room,
                       const Volume *input, Block block, float *output);
