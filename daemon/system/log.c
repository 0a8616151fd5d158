#include "daemon/system/log.h"

#include "protocol/json_text.h"

#include <poll.h>
#include <time.h>
#include <unistd.h>

void log_event(const char *event, json_t *details)
{
    struct timespec now;
    struct tm utc;
    char stamp[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(stamp, sizeof stamp, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &utc));

    HostPolicy policy = host_set_policy(HOST_OVERDRAW);
    json_t *line =
        json_pack("{so ss}", "time", json_sprintf("%s.%03ldZ", stamp, now.tv_nsec / 1000000), "event", event);
    json_object_update_new(line, details);
    Writer out = {0};
    json_text_write(&out, NULL, line, JSON_TEXT_ASCII);
    writer_text(&out, "\n");
    /* A line is dropped rather than waited for: a reader that has stopped must not stop the daemon. */
    if (poll(&(struct pollfd){STDERR_FILENO, POLLOUT}, 1, 0) == 1)
        (void)!write(STDERR_FILENO, out.data, out.size);
    writer_discard(&out);
    json_decref(line);
    host_set_policy(policy);
}
