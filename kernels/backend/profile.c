#include "kernels/backend/profile.h"

#include "common/clock.h"

#include <math.h>

/* Names beyond the table's size share its last line. */
static ProfileLine *count_line(ProfileLine *lines, int *count, const char *name)
{
    int i = 0;
    while (i < *count && strcmp(lines[i].name, name) != 0 && i < PROFILE_MOST_NAMES - 1)
        i++;
    if (i == *count)
        lines[(*count)++].name = i < PROFILE_MOST_NAMES - 1 ? name : "other";
    lines[i].count++;
    return &lines[i];
}

static void add_stage_time(Profile *profile, const char *name, double ms)
{
    count_line(profile->stages, &profile->stage_count, name)->amount += ms;
}

/* Leaves only the last mark, whose stage is still open. */
static void read_marks(Profile *profile, const Backend *backend)
{
    for (int i = 0; i + 1 < profile->mark_count; i++) {
        double ms;
        if (profile->marks[i].name &&
            backend->event_interval(profile->marks[i].event, profile->marks[i + 1].event, &ms) == DEVICE_OK)
            add_stage_time(profile, profile->marks[i].name, ms);
        backend->event_free(profile->marks[i].event);
    }
    profile->marks[0] = profile->marks[profile->mark_count - 1];
    profile->mark_count = 1;
}

void profile_stage(Profile *profile, const Backend *backend, Stream *stream, const char *name)
{
    Event *event;
    if (!profile || backend->event_new(true, &event) != DEVICE_OK)
        return;
    if (profile->mark_count == PROFILE_MOST_MARKS) {
        backend->event_wait(profile->marks[PROFILE_MOST_MARKS - 1].event);
        read_marks(profile, backend);
    }
    backend->event_record(event, stream); /* a failed device is noticed at the next wait */
    profile->marks[profile->mark_count].name = name;
    profile->marks[profile->mark_count++].event = event;
}

void profile_settle(Profile *profile, const Backend *backend)
{
    if (!profile || profile->mark_count == 0)
        return;
    read_marks(profile, backend);
    backend->event_free(profile->marks[0].event);
    profile->mark_count = 0;
}

void profile_host_stage(Profile *profile, const char *name, double began_ms)
{
    if (profile)
        add_stage_time(profile, name, clock_ms() - began_ms);
}

void profile_allocation(Profile *profile, const char *name, size_t bytes)
{
    if (!profile)
        return;
    ProfileLine *line = count_line(profile->allocations, &profile->allocation_count, name);
    line->amount = fmax(line->amount, (double)bytes);
}
