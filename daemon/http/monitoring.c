#include "daemon/http/monitoring.h"

#include "daemon/http/connections.h"
#include "daemon/queue/status.h"
#include "daemon/system/log.h"
#include "protocol/json_text.h"
#include "protocol/methods/all.h"
#include "protocol/number_text.h"
#include "protocol/text.h"

#include <inttypes.h>
#include <limits.h>

static const double bucket_seconds[] = {0.0005, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60, 600};

#define COUNT_ONE(name) +1
enum { METHOD_COUNT = 0 EACH_METHOD(COUNT_ONE), BUCKET_COUNT = COUNT_OF(bucket_seconds) };

typedef struct {
    uint64_t by_code[STATUS_LIMIT], within[BUCKET_COUNT], count;
    double seconds;
} Tally;

static Tally tallies[METHOD_COUNT + 1]; /* in the table's order, whose end stands for no method */

static void count_call(const Method *method, Status code, double ms)
{
    int position = 0;
    while (method_table[position] != method)
        position++;
    Tally *tally = &tallies[position];
    tally->by_code[code]++;
    tally->count++;
    tally->seconds += ms / 1e3;
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
        tally->within[bucket] += ms / 1e3 <= bucket_seconds[bucket];
}

static void write_heading(Writer *out, const char *name, const char *type, const char *help)
{
    writer_printf(out, "# HELP geomd_%s %s\n# TYPE geomd_%s %s\n", name, help, name, type);
}

static const char *label_of(int position)
{
    return method_table[position] ? method_table[position]->name : "none";
}

static void write_calls(Writer *out)
{
    write_heading(out, "calls_total", "counter", "Calls that have ended, by method and code.");
    for (int i = 0; i <= METHOD_COUNT; i++)
        for (int code = 0; code < STATUS_LIMIT; code++)
            if (tallies[i].by_code[code])
                writer_printf(out, "geomd_calls_total{method=\"%s\",code=\"%s\"} %" PRIu64 "\n", label_of(i),
                              status_name((Status)code), tallies[i].by_code[code]);

    write_heading(out, "call_seconds", "histogram", "Time from a call's headers to the end of its answer.");
    for (int i = 0; i <= METHOD_COUNT; i++) {
        const Tally *tally = &tallies[i];
        if (!tally->count)
            continue;
        for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
            writer_printf(out, "geomd_call_seconds_bucket{method=\"%s\",le=\"%g\"} %" PRIu64 "\n", label_of(i),
                          bucket_seconds[bucket], tally->within[bucket]);
        writer_printf(out, "geomd_call_seconds_bucket{method=\"%s\",le=\"+Inf\"} %" PRIu64 "\n", label_of(i),
                      tally->count);
        writer_printf(out, "geomd_call_seconds_sum{method=\"%s\"} %.6f\n", label_of(i), tally->seconds);
        writer_printf(out, "geomd_call_seconds_count{method=\"%s\"} %" PRIu64 "\n", label_of(i), tally->count);
    }
}

static void write_gauge(void *out, const Gauge *gauge)
{
    write_heading(out, gauge->name, strstr(gauge->name, "_total") ? "counter" : "gauge", gauge->help);
    writer_printf(out, "geomd_%s %" PRIu64 "\n", gauge->name, gauge->value);
}

void metrics_write(Writer *out)
{
    write_calls(out);
    status_read_gauges(connections_count(), write_gauge, out);
}

enum { LONGEST_PLAIN_LINE = 768 };

static Writer lines;

static void add_word(const char *key, const char *word)
{
    writer_text(&lines, key);
    writer_text(&lines, word ? "\"" : "null");
    writer_text(&lines, word ? word : "");
    writer_text(&lines, word ? "\"" : "");
}

static void add_number(const char *key, double number)
{
    writer_text(&lines, key);
    write_double(&lines, round(number * 1e3) / 1e3);
}

static void add_text(const char *key, const char *text)
{
    json_t *json = text_to_json(text, strlen(text));
    writer_text(&lines, key);
    json_text_write(&lines, NULL, json, JSON_TEXT_ASCII);
    json_decref(json);
}

void monitoring_note_call(const CallLine *line)
{
    count_call(line->method, line->code, line->total_ms);
    const Call *call = line->call;
    const char *message = call && call->error.code != STATUS_OK ? call->error.message : NULL;
    if (message)
        call_log_flush();
    log_begin_line(&lines, "call");
    add_word(",\"method\":", line->method ? line->method->name : NULL);
    add_word(",\"code\":", status_name(line->code));
    add_word(",\"space\":", line->space ? line->space->name : NULL);
    if (*line->request_id)
        add_text(",\"request_id\":", line->request_id);
    add_number(",\"total_ms\":", line->total_ms);
    add_number(",\"bytes_in\":", (double)line->bytes_in);
    add_number(",\"bytes_out\":", (double)line->bytes_out);
    if (call && call->ticket.usage.chunks > 0) {
        add_number(",\"queue_ms\":", call->ticket.usage.queue_ms);
        add_number(",\"compute_ms\":", call->ticket.usage.compute_ms);
    }
    if (message)
        add_text(",\"message\":", message);
    writer_text(&lines, "}\n");
    if (lines.size > PIPE_BUF - LONGEST_PLAIN_LINE)
        call_log_flush();
}

void call_log_flush(void)
{
    log_write(&lines);
}
