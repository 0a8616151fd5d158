#include "kernels/sites/moments.h"

enum { SIDE_BY_SIDE = 8 };

/* Several sums side by side, which the compiler may put in one vector without reordering any. */
#define DEFINE_FIGURES(name, real)                                                                      \
    static Moments name(const real *values, int64_t count)                                              \
    {                                                                                                   \
        double sum[SIDE_BY_SIDE] = {0}, squares[SIDE_BY_SIDE] = {0};                                    \
        real least[SIDE_BY_SIDE], most[SIDE_BY_SIDE], last[SIDE_BY_SIDE];                               \
        int64_t answered[SIDE_BY_SIDE] = {0}, whole = count - count % SIDE_BY_SIDE;                     \
        for (int k = 0; k < SIDE_BY_SIDE; k++) {                                                        \
            least[k] = INFINITY;                                                                        \
            most[k] = -INFINITY;                                                                        \
            last[k] = whole + k < count ? values[whole + k] : NAN;                                      \
        }                                                                                               \
        for (int64_t i = 0; i <= whole; i += SIDE_BY_SIDE) {                                            \
            const real *group = i < whole ? values + i : last;                                          \
            _Pragma("omp simd") for (int k = 0; k < SIDE_BY_SIDE; k++)                                  \
            {                                                                                           \
                real value = group[k];                                                                  \
                double counted = isnan(value) ? 0 : value;                                              \
                answered[k] += !isnan(value);                                                           \
                sum[k] += counted;                                                                      \
                squares[k] += counted * counted;                                                        \
                least[k] = value < least[k] ? value : least[k];                                         \
                most[k] = value > most[k] ? value : most[k];                                            \
            }                                                                                           \
        }                                                                                               \
        Moments all = {0};                                                                              \
        for (int k = 0; k < SIDE_BY_SIDE; k++)                                                          \
            all = moments_merge(all, (Moments){answered[k], 0, least[k], most[k], sum[k], squares[k]}); \
        all.missing = count - all.count;                                                                \
        return all;                                                                                     \
    }

DEFINE_FIGURES(figures_of_floats, float)
DEFINE_FIGURES(figures_of_doubles, double)

Moments moments_on_host(const void *values, bool is_double, int64_t count)
{
    return is_double ? figures_of_doubles(values, count) : figures_of_floats(values, count);
}

CPU_KERNEL(gather_moments, args, begin, end, 4)
{
    for (int64_t group = begin; group < end; group++) {
        int64_t first = args->count * group / args->groups, after = args->count * (group + 1) / args->groups;
        const char *values = (const char *)args->values + first * (args->is_double ? 8 : 4);
        args->partials[group] =
            moments_merge(args->partials[group], moments_on_host(values, args->is_double, after - first));
    }
}
