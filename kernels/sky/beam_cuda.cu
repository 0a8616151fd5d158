/* Beams on a GPU (beam_walk.h). A block takes one tile along one azimuth, and lays out its nearest legs in shared
 * memory. Then each warp takes one beam after another. Its lanes are the beam's cells while it meets a leg. While it
 * looks for the next one, they stand for 32 legs, and test them all at once. */
#include "kernels/sky/beam_walk.h"

enum {
    BLOCK_WARPS = 8,
    BLOCK_THREADS = BLOCK_WARPS * LANES,
    NEAR_LEGS = 2 * BLOCK_THREADS / (LEG_STEPS + 1), /* what the block lays out in two turns */
};
static_assert(BEAM_WIDTH * BEAM_HEIGHT == LANES && TILE_BEAMS <= BLOCK_WARPS * LANES);

typedef struct {
    Leg legs[NEAR_LEGS + BLOCK_WARPS]; /* the last are one for each warp, for whichever far leg it is at */
    Tile tile;
    Route routes[TILE_BEAMS];
    uint32_t beams_taken;
} TileMemory;

/* False if the tile's beams miss this strip of the scene, and have their tangents from another. */
DEVICE bool lay_out_tile(const Horizons *args, bool of_crowns, TileMemory *memory)
{
    const Landscape *land = &args->sky.land;
    bool has_work = !args->resumes;
    if (threadIdx.x < TILE_BEAMS) {
        Tile tile = tile_along(args, (int32_t)blockIdx.x, (int)blockIdx.y, of_crowns);
        memory->routes[threadIdx.x] = beam_route(land, &tile, (int)threadIdx.x);
        has_work |= memory->routes[threadIdx.x].end > 0;
        if (threadIdx.x == 0) {
            memory->tile = tile;
            memory->beams_taken = BLOCK_WARPS;
        }
    }
    if (!__syncthreads_or(has_work))
        return false;
    for (int i = (int)threadIdx.x; i < NEAR_LEGS * (LEG_STEPS + 1); i += BLOCK_THREADS) {
        int leg = i / (LEG_STEPS + 1);
        lay_out_step(&land->terrain, &memory->tile.walk, leg * LEG_STEPS, i % (LEG_STEPS + 1), of_crowns,
                     &memory->legs[leg]);
    }
    __syncthreads();
    return true;
}

/* Some beams take a hundred times as long as others, so each warp takes the next when it is free. */
DEVICE int take_beam(TileMemory *memory)
{
    return (int)lanes_max(own_lane() == 0 ? atomicAdd(&memory->beams_taken, 1) : 0);
}

DEVICE const Leg *leg_from(const Terrain *terrain, int32_t start, bool of_crowns, TileMemory *memory)
{
    uint32_t place = (uint32_t)start / LEG_STEPS;
    if (place >= NEAR_LEGS) {
        place = NEAR_LEGS + threadIdx.x / LANES;
        __syncwarp();
        if (own_lane() <= LEG_STEPS)
            lay_out_step(terrain, &memory->tile.walk, start, own_lane(), of_crowns, &memory->legs[place]);
        __syncwarp();
    }
    return &memory->legs[place];
}

/* The 32 legs that the lanes stand for. */
typedef struct {
    int32_t start;
    uint32_t waiting; /* a bit for each that may still be above the floor */
    float ceiling;    /* of this lane's */
} Lookahead;

/* The next leg whose ceiling is above the floor, or the route's end. */
DEVICE int32_t next_leg(const Terrain *terrain, const Tile *tile, const Beam *beam, Floor lowest, bool of_crowns,
                        Lookahead *ahead)
{
    for (int32_t own = ahead->start + own_lane() * LEG_STEPS;;) {
        ahead->waiting &= __ballot_sync(ALL_LANES, is_above_floor(ahead->ceiling, lowest, own, LEG_STEPS));
        if (ahead->waiting)
            break;
        ahead->start += LANES * LEG_STEPS;
        own += LANES * LEG_STEPS;
        bool goes_on = beam_goes_on(tile, beam, lowest, own);
        ahead->waiting = __ballot_sync(ALL_LANES, goes_on);
        if (!ahead->waiting)
            return beam->route.end;
        ahead->ceiling = goes_on ? leg_ceiling(terrain, tile, beam, own, of_crowns) : 0;
    }
    int nearest = __ffs((int)ahead->waiting) - 1;
    ahead->waiting &= ahead->waiting - 1;
    return ahead->start + nearest * LEG_STEPS;
}

DEVICE void walk_beam(const Landscape *land, bool of_crowns, TileMemory *memory, Beam *beam)
{
    Lookahead ahead = {beam->route.start - (LANES - 1) * LEG_STEPS}; /* it ends with the first leg, and none waits */
    for (int32_t start = beam->route.start; start < beam->route.end;) {
        meet_leg(land, leg_from(&land->terrain, start, of_crowns, memory), start, of_crowns, beam);
        start = next_leg(&land->terrain, &memory->tile, beam, beam_floor(beam, start + LEG_STEPS), of_crowns, &ahead);
    }
}

/* Else the compiler adds the beam's offset to the index of every load. */
template <typename Element> DEVICE void keep_whole(const Element *&pointer)
{
    asm("" : "+l"(pointer));
    __builtin_assume(__isGlobal(pointer));
}

template <bool OF_CROWNS>
static __global__ void __launch_bounds__(BLOCK_THREADS, OF_CROWNS ? 4 : 5)
    beam_kernel(const __grid_constant__ Horizons args)
{
    __shared__ TileMemory memory;
    const Landscape *land = &args.sky.land;
    const Tile *tile = &memory.tile;
    if (!lay_out_tile(&args, OF_CROWNS, &memory))
        return;
    for (int number = own_warp(); number < TILE_BEAMS; number = take_beam(&memory)) {
        Route route = memory.routes[number];
        if (args.resumes && route.end == 0)
            continue;
        Beam beam;
        beam_begin(&args, tile, route, own_lane() % BEAM_WIDTH, own_lane() / BEAM_WIDTH, OF_CROWNS, &beam);
        keep_whole(beam.ceilings);
        if (OF_CROWNS) {
            keep_whole(beam.trees);
            keep_whole(beam.next_trees);
        } else {
            keep_whole(beam.heights);
            keep_whole(beam.next_heights);
        }
        walk_beam(land, OF_CROWNS, &memory, &beam);
        beam_end(&args, tile, OF_CROWNS, &beam);
    }
}

template <bool OF_CROWNS> static cudaError_t launch_beams(const Horizons *args, int64_t tiles, cudaStream_t stream)
{
    auto kernel = beam_kernel<OF_CROWNS>;
    kernel<<<dim3((unsigned)tiles, (unsigned)args->azimuth_count), BLOCK_THREADS, 0, stream>>>(*args);
    return cudaGetLastError();
}

CUDA_LAUNCHER(beam_horizons, args, count, stream)
{
    return launch_beams<false>(args, count, stream);
}

CUDA_LAUNCHER(beam_crowns, args, count, stream)
{
    return launch_beams<true>(args, count, stream);
}
