/* Convolution with a large kernel by overlap-save. The input is cut into overlapping tiles. Each is transformed,
 * multiplied by the kernel's spectrum and transformed back, which convolves it in a circle. Its first cells have then
 * wrapped around, and are dropped:
 *
 *     tile 0    [ wrapped | outputs      ]              side = kernel size - 1 + step
 *     tile 1                   [ wrapped | outputs      ]
 *
 * The kernel is real, so a pair of tiles travels as the real and imaginary parts of one transform. Pairs go in batches,
 * which bounds the memory whatever the size of the grid. The transforms are in fft.h and column_fft.c. */
#pragma once

#include "common/status.h"
#include "kernels/grid/volume.h"

typedef struct __attribute__((aligned(8))) {
    float re, im;
} Complex;

/* What is transformed. A NaN would spoil its whole tile, so it is read as 0, and a second convolution, of the gaps with
 * the kernel's footprint, finds the outputs that it reaches. */
typedef enum { FFT_VALUES, FFT_GAPS, FFT_FOOTPRINT } FftContent;

DEVICE void fft_take_content(const FftContent *content, float *value)
{
    bool is_gap = !isfinite(*value);
    *value = *content == FFT_GAPS ? is_gap : *content == FFT_FOOTPRINT ? *value != 0 : is_gap ? 0 : *value;
}

typedef struct {
    int32_t side[3];           /* the cells that a tile reads */
    int32_t step[3], tiles[3]; /* the outputs of one tile, and how many tiles there are */
    int32_t origin[3];         /* of the first tile, in the input */
} FftTiling;

PORTABLE int64_t fft_tile_count(const FftTiling *tiling)
{
    return (int64_t)tiling->tiles[0] * tiling->tiles[1] * tiling->tiles[2];
}

typedef struct {
    FftTiling tiling;
    int64_t first_pair;
    Complex *pairs;
    const Complex *roots;    /* of unity */
    const Complex *spectrum; /* the kernel's; NULL while that is being made in `pairs` */
    Volume input;
    FftContent content;
    uint32_t *has_gaps; /* set if the input has a cell that is not finite */
    Block block;
    float *output;
} FftBatch;

typedef struct {
    double time; /* in any unit; infinite if the transform cannot take such tiles */
    size_t pair_bytes, spectrum_bytes;
    int32_t root_counts[2]; /* it is given the roots of unity of each, in a row; the second may be 0 */
} FftCost;

/* The search for the fastest tiling that fits in `room`. */
typedef struct {
    const int32_t *kernel_size;
    Block block;
    size_t room;
    FftTiling tiling;
    FftCost cost;
} FftPlan;

/* Keeps tiles of these sides if they are the best so far. */
void fft_consider(FftPlan *plan, int32_t x, int32_t y, int32_t z, FftCost (*cost_of)(const FftTiling *));

/* One way to transform tiles. */
typedef struct {
    void (*propose_sides)(FftPlan *plan);                         /* calls fft_consider for each */
    void (*run)(Compute *compute, FftBatch batch, int64_t pairs); /* forward; with a spectrum, times that and back */
} Fft;
extern const Fft column_fft, radix2_fft;

/* Those that a device can run, the faster first. The list ends with NULL. */
const Fft *const *device_ffts(const Tuning *tuning);

/* exp(-2πi k / count) */
typedef struct {
    Complex *roots;
    int32_t count;
} FftRootsArgs;
KERNEL_DECLARE(fft_roots, FftRootsArgs);

/* The device memory, of at most `room`, that is best for this block; 0 if no tile fits. Smaller blocks need no more. */
size_t overlap_save_bytes(const Tuning *tuning, const Fft *fft, const int32_t kernel_size[3], Block block, size_t room);

/* `weights` are on the host, and `input` is plain float. It allocates no more than `room`. */
Status overlap_save(Compute *compute, const Fft *fft, const float *weights, const int32_t kernel_size[3], size_t room,
                    const Volume *input, Block block, float *output);
