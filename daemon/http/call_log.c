#include "daemon/http/call_log.h"

#include "daemon/system/log.h"
#include "protocol/json_text.h"
#include "protocol/number_text.h"
#include "protocol/text.h"

#include <limits.h>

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

void call_log_add(const CallLine *line)
{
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
