#include "daemon/system/log.h"

#include "protocol/json_text.h"

#include <poll.h>
#include <time.h>
#include <unistd.h>

void log_begin_line(Writer *lines, const char *event)
{
    struct timespec now;
    struct tm utc;
    char stamp[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(stamp, sizeof stamp, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &utc));
    writer_printf(lines, "{\"time\":\"%s.%03ldZ\",\"event\":\"%s\"", stamp, now.tv_nsec / 1000000, event);
}

/* Lines are dropped rather than waited for: a reader that has stopped must not stop the daemon. */
void log_write(Writer *lines)
{
    if (lines->size && lines->status == STATUS_OK && poll(&(struct pollfd){STDERR_FILENO, POLLOUT}, 1, 0) == 1)
        (void)!write(STDERR_FILENO, lines->data, lines->size);
    writer_discard(lines);
}

void log_event(const char *event, json_t *details)
{
    HostPolicy policy = host_set_policy(HOST_OVERDRAW);
    Writer line = {0};
    const char *key;
    json_t *value;
    log_begin_line(&line, event);
    json_object_foreach (details, key, value) {
        writer_printf(&line, ",\"%s\":", key);
        json_text_write(&line, NULL, value, JSON_TEXT_ASCII);
    }
    writer_text(&line, "}\n");
    log_write(&line);
    json_decref(details);
    host_set_policy(policy);
}
