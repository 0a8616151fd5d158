#include "daemon/http/call_log.h"

#include "daemon/system/log.h"
#include "protocol/json_text.h"
#include "protocol/number_text.h"
#include "protocol/text.h"

#include <limits.h>

enum { LONGEST_PLAIN_LINE = 512 };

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

void call_log_add(const Method *method, Status code, double total_ms, size_t bytes_in, size_t bytes_out,
                  const Call *call)
{
    const char *message = call && call->error.code != STATUS_OK ? call->error.message : NULL;
    if (message)
        call_log_flush();
    log_begin_line(&lines, "call");
    add_word(",\"method\":", method ? method->name : NULL);
    add_word(",\"code\":", status_name(code));
    add_number(",\"total_ms\":", total_ms);
    add_number(",\"bytes_in\":", (double)bytes_in);
    add_number(",\"bytes_out\":", (double)bytes_out);
    if (call && call->has_run) {
        add_number(",\"queue_ms\":", call->usage.queue_ms);
        add_number(",\"compute_ms\":", call->usage.compute_ms);
    }
    if (message) {
        json_t *text = text_to_json(message, strlen(message));
        writer_text(&lines, ",\"message\":");
        json_text_write(&lines, NULL, text, JSON_TEXT_ASCII);
        json_decref(text);
    }
    writer_text(&lines, "}\n");
    if (lines.size > PIPE_BUF - LONGEST_PLAIN_LINE)
        call_log_flush();
}

void call_log_flush(void)
{
    log_write(&lines);
}
