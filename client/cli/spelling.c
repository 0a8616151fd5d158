#include "client/cli/spelling.h"

#include "client/cli/value.h"
#include "protocol/methods/all.h"

#include <stdio.h>

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789_"

static const Field *top_field(const Method *method, const char *path)
{
    return method ? method_field(method, replaced(path, strcspn(path, "."), '-', '_').text) : NULL;
}

static bool is_method(const char *name)
{
    for (const Method *const *method = method_table; *method; method++)
        if (strcmp((*method)->name, name) == 0)
            return true;
    return false;
}

/* What stood between backticks: `name`, `name.member` or `name: "value"`. A file's option belongs to the field at
 * fault. */
static void print_quoted(FILE *out, const Method *method, const Field *at_fault, const char *text, int length)
{
    int name_length = (int)strspn(text, NAME_LETTERS ".");
    Dashed name = replaced(text, (size_t)name_length, '-', '_');
    bool has_value = strncmp(text + name_length, ": \"", 3) == 0 && text[length - 1] == '"' && length > name_length + 3;
    bool is_name = name_length == length;
    if (is_name && at_fault && value_is_object(at_fault) && !top_field(method, name.text) &&
        value_is_file_option(name.text))
        fprintf(out, "--%s.%s", dashed(at_fault->name).text, name.text);
    else if (is_name && top_field(method, name.text))
        fprintf(out, "--%s", dashed(name.text).text);
    else if (has_value && top_field(method, name.text))
        fprintf(out, "--%s %.*s", dashed(name.text).text, length - name_length - 4, text + name_length + 3);
    else if (is_name && is_method(name.text) && strchr(name.text, '_'))
        fprintf(out, "`%s`", dashed(name.text).text);
    else
        fprintf(out, "`%.*s`", length, text);
}

/* The position among joined objects, as in "cloud.2", is no part of the flag. */
static void print_flag(FILE *out, const char *field)
{
    int length = (int)strcspn(field, ".");
    size_t digits = field[length] ? strspn(field + length + 1, "0123456789") : 0;
    fprintf(out, "--%s: ", replaced(field, digits ? (size_t)length : strlen(field), '_', '-').text);
}

char *spell_as_flags(const Method *method, const char *field, const char *text)
{
    char *spelled = NULL;
    size_t size, named = strlen(field);
    FILE *out = open_memstream(&spelled, &size);
    if (!out)
        return NULL;
    const Field *at_fault = named ? top_field(method, field) : NULL;
    if (at_fault) {
        print_flag(out, field);
        text += strncmp(text, field, named) == 0 && strncmp(text + named, ": ", 2) == 0 ? named + 2 : 0;
    }
    for (const char *open, *close; (open = strchr(text, '`')) && (close = strchr(open + 1, '`')); text = close + 1) {
        fwrite(text, 1, (size_t)(open - text), out);
        bool names_a_method = open - text >= 7 && strncmp(open - 7, "method ", 7) == 0; /* and no field of that name */
        print_quoted(out, names_a_method ? NULL : method, at_fault, open + 1, (int)(close - open - 1));
    }
    fputs(text, out);
    fclose(out);
    return spelled;
}
