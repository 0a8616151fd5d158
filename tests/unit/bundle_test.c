#include "kernels/bundle/dissection.h"
#include "kernels/bundle/gauge.h"
#include "unit.h"

#define STEP 1e-6

static DVec3 random_vector(uint64_t *state, double size)
{
    double x = unit_random(state), y = unit_random(state), z = unit_random(state);
    return dvec3_scale(dvec3(2 * x - 1, 2 * y - 1, 2 * z - 1), size);
}

/* With every term in use that `columns` allows. */
static Camera random_camera(uint64_t *state, LensFamily family, int columns)
{
    Camera camera = {rotation_from_angle_axis(random_vector(state, 2)), random_vector(state, 5), {.family = family}};
    for (int term = 0; term < columns - COLUMN_LENS; term++)
        camera.lens.terms[term] = 0.2 * unit_random(state) - 0.1;
    camera.lens.terms[TERM_FOCAL] += 3;
    camera.lens.terms[TERM_FOCAL_Y] += 4;
    camera.lens.terms[TERM_K1] *= family == FAMILY_FOV ? 10 : 1;
    if (family == FAMILY_SPHERE)
        camera.lens.terms[TERM_CX] = camera.lens.terms[TERM_CY] = 9;
    camera.lens.two_focals = columns == WIDE_COLUMNS && unit_random(state) < 0.5;
    return camera;
}

/* The error after a step in one unknown: a column of the camera or, past those, an axis of the point. */
static Linearization nudged(const Camera *camera, DVec3 point, Pixel seen, int columns, int unknown, double size)
{
    double step[WIDE_COLUMNS + 3] = {0};
    step[unknown] = size;
    Camera moved = camera_moved(camera, step, columns);
    Linearization linear;
    point = dvec3_add(point, dvec3(step[columns], step[columns + 1], step[columns + 2]));
    linearize(&moved, point, seen, 1, WIDE_COLUMNS, &linear);
    return linear;
}

static void check_derivatives(LensFamily family, int columns)
{
    uint64_t state = 1;
    for (int trial = 0; trial < 100; trial++) {
        Camera camera = random_camera(&state, family, columns);
        DVec3 local = dvec3_add(random_vector(&state, trial % 10 ? 1 : 1e-3), dvec3(0, 0, 2.5));
        DVec3 point = dvec3_add(camera.centre, rotate_back(&camera.rotation, local));
        Pixel seen = {{unit_random(&state) + (family == FAMILY_SPHERE ? 4 : 0), unit_random(&state)}};
        Linearization linear;
        linearize(&camera, point, seen, 1, columns, &linear);
        for (int unknown = 0; unknown < columns + 3; unknown++) {
            if (family == FAMILY_SPHERE && unknown >= COLUMN_LENS && unknown < columns)
                continue; /* an image's size is never an unknown */
            Linearization ahead = nudged(&camera, point, seen, columns, unknown, STEP);
            Linearization back = nudged(&camera, point, seen, columns, unknown, -STEP);
            for (int i = 0; i < 2; i++)
                ck_assert_double_eq_tol(unknown < columns ? linear.j_camera[i][unknown]
                                                          : dvec3_at(linear.j_point[i], unknown - columns),
                                        (ahead.error[i] - back.error[i]) / (2 * STEP), 1e-7);
        }
    }
}

UNIT_TEST(bundle_derivatives_match_finite_differences)
{
    check_derivatives(FAMILY_RATIONAL, NARROW_COLUMNS);
    for (LensFamily family = FAMILY_RATIONAL; family <= FAMILY_SPHERE; family++)
        check_derivatives(family, WIDE_COLUMNS);
}

UNIT_TEST(angle_axis_survives_a_round_trip)
{
    static const double angles[] = {0, 1e-12, 0.5, 2, PI - 1e-9};
    uint64_t state = 2;
    for (int trial = 0; trial < 100; trial++) {
        DVec3 angle_axis = dvec3_scale(dvec3_unit(random_vector(&state, 1)), angles[trial % COUNT_OF(angles)]);
        Rotation rotation = rotation_from_angle_axis(angle_axis);
        ck_assert_double_le(dvec3_length(dvec3_sub(rotation_to_angle_axis(&rotation), angle_axis)), 1e-14);
    }
}

UNIT_TEST(dissection_parts_a_shuffled_chain)
{
    enum { VERTICES = 101, STRIDE = 37, HALF = VERTICES / 2 };
    Arena arena = {0};
    BitMatrix graph;
    Dissection dissection;
    ASSERT_OK(bit_matrix_new(&arena, VERTICES, &graph));
    for (int i = 0; i + 1 < VERTICES; i++) {
        bit_set(bit_row(&graph, i * STRIDE % VERTICES), (i + 1) * STRIDE % VERTICES);
        bit_set(bit_row(&graph, (i + 1) * STRIDE % VERTICES), i * STRIDE % VERTICES);
    }
    ASSERT_OK(dissect(&arena, &graph, 0, &dissection));
    ck_assert_int_eq(dissection.depth, VERTICES);
    ck_assert_int_eq(dissection.order[VERTICES - 1], HALF * STRIDE % VERTICES);
    ck_assert(dissection.starts_part[HALF]);
    arena_release(&arena);
}
