#include "protocol/formats/crs/crs.h"
#include "unit.h"

/* The expected places are pyproj's. */

UNIT_TEST(a_projected_crs_gives_the_place_and_true_north)
{
    CrsPlace place;
    ASSERT_OK(crs_place("EPSG:3007", 147720, 6398780, &place)); /* its authority lists northing first */
    ck_assert_double_eq_tol(place.latitude, 57.70816346, 1e-7);
    ck_assert_double_eq_tol(place.longitude, 11.96175343, 1e-7);
    ASSERT_OK(crs_place("EPSG:32611", 319975, 4166675, &place)); /* west of the central meridian, north leans east */
    ck_assert_double_eq_tol(place.north, 1.24594, 1e-4);
    ASSERT_OK(crs_place("EPSG:27572", 600000, 2200000, &place)); /* in grads from Paris */
    ck_assert_double_eq_tol(place.latitude, 46.8, 1e-7);
    ck_assert_double_eq_tol(place.longitude, 2.33722917, 1e-7);
}

UNIT_TEST(a_geographic_crs_gives_the_length_of_a_degree)
{
    CrsPlace place;
    ASSERT_OK(crs_place("EPSG:4326", 350, 60, &place));
    ck_assert_double_eq_tol(place.longitude, -10, 1e-12);
    ck_assert_double_eq_tol(place.ground[0][0], 55800, 1);
    ck_assert_double_eq_tol(place.ground[1][1], 111412, 1);
    ck_assert_int_eq(crs_place("EPSG:4326", 0, 91, &place), STATUS_INVALID_ARGUMENT);
}

UNIT_TEST(a_crs_gives_its_units)
{
    CrsUnits units;
    ASSERT_OK(crs_units("EPSG:2263+5703", &units));
    ck_assert(units.on_earth && !units.geographic);
    ck_assert_double_eq_tol(units.metres_per_unit, 1200.0 / 3937, 1e-12);
    ck_assert_double_eq(units.metres_per_height_unit, 1);
    ASSERT_OK(crs_units("LOCAL_CS[\"site\",UNIT[\"foot\",0.3048]]", &units));
    ck_assert(!units.on_earth && units.metres_per_unit == 0.3048);
    ck_assert_int_eq(crs_units("Amersfoort", &units), STATUS_INVALID_ARGUMENT);
    ck_assert_int_eq(crs_units("EPSG:1", &units), STATUS_INVALID_ARGUMENT);
}

UNIT_TEST(a_place_has_a_utm_zone_and_goes_there_and_back)
{
    ck_assert_int_eq(crs_utm_zone(23.7, 38), 32634);
    ck_assert_int_eq(crs_utm_zone(289.5, -33), 32719);
    ck_assert_int_eq(crs_utm_zone(10, 85), 32661);
    Arena arena = {0};
    Reprojection *reprojection;
    double positions[][3] = {{15, 0, 7}};
    ASSERT_OK(reprojection_open(&arena, "EPSG:4326", "EPSG:32633", 15, 0, &reprojection));
    ASSERT_OK(reproject(reprojection, false, positions[0], 1, 3));
    ck_assert_double_eq_tol(positions[0][0], 500000, 1e-6);
    ASSERT_OK(reproject(reprojection, true, positions[0], 1, 3));
    ck_assert_double_eq_tol(positions[0][0], 15, 1e-12);
    ck_assert_double_eq(positions[0][2], 7);
    arena_release(&arena);
}
