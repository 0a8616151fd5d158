#include "client/cli/help.h"

#include "client/cli/command.h"
#include "protocol/methods/all.h"

#include <stdio.h>

enum { WIDTH = 110, HELP_COLUMN = 30 };

static void print_wrapped(const char *text, int column, int indent)
{
    while (*text) {
        int length = (int)strcspn(text, " \n");
        if (column + length > WIDTH && column > indent)
            column = printf("\n%*s", indent, "") - 1;
        column += printf("%.*s", length, text);
        text += length;
        if (*text == '\n')
            column = printf("\n%*s", indent, "") - 1;
        else if (*text == ' ' && column + 1 + (int)strcspn(text + 1, " \n") <= WIDTH)
            column += printf(" ");
        else if (*text == ' ')
            column = WIDTH;
        text += *text != '\0';
    }
    putchar('\n');
}

static void print_entry(const char *term, const char *help)
{
    int column = printf("  %s", term);
    printf(column < HELP_COLUMN ? "%*s" : "\n%*s", column < HELP_COLUMN ? HELP_COLUMN - column : HELP_COLUMN, "");
    print_wrapped(help, HELP_COLUMN, HELP_COLUMN);
}

static void print_fields(const Field *fields, const char *prefix)
{
    static const char *const placeholders[] = {
        [FIELD_BOOL] = "",         [FIELD_INTEGER] = "N",     [FIELD_NUMBER] = "NUMBER", [FIELD_STRING] = "TEXT",
        [FIELD_CHOICE] = "NAME",   [FIELD_CHOICES] = "LIST",  [FIELD_NAMES] = "LIST",    [FIELD_LABELS] = "LIST",
        [FIELD_ARRAY] = "ARRAY",   [FIELD_OBJECT] = "OBJECT", [FIELD_SITES] = "OBJECT",  [FIELD_GROUP] = "JSON",
        [FIELD_HANDLE] = "HANDLE", [FIELD_FILE] = "FILE",
    };
    for (const Field *field = fields; field->name; field++) {
        char path[128], term[192], help[2048];
        snprintf(path, sizeof path, "%s%s%s", prefix, *prefix ? "." : "", dashed(field->name).text);
        snprintf(term, sizeof term, "--%s %s", path,
                 field->members && field->members->type == FIELD_FILE ? "FILE|JSON" : placeholders[field->type]);
        snprintf(help, sizeof help, "%s%s%s%s%s%s%s%s", field->required && !*prefix ? "Required. " : "", field->help,
                 field->choices ? " Choices: " : "", field->choices ? names_text(field->choices).text : "",
                 field->choices ? "." : "", field->fallback ? " Default: " : "", field->fallback ? field->fallback : "",
                 field->fallback ? "." : "");
        print_entry(term, help);
        if (field->members)
            print_fields(field->members, path);
    }
}

static void print_outputs(const char *heading, const Output *outputs)
{
    if (outputs)
        printf("\n%s:\n", heading);
    for (; outputs && outputs->name; outputs++)
        print_entry(outputs->name, outputs->help);
}

static void print_own_flags(void)
{
    puts("\nFlags of geom itself:");
    print_entry("-o, --output FILE",
                "Write the result, in the format that the extension names. A folder gets a COLMAP model, "
                "and a .png a picture, unless the result is an image already.");
    print_entry("--overwrite", "Let -o replace a file that this command reads.");
    print_entry("--json", "Print the answer as JSON, instead of a summary.");
    print_entry("--print PATH",
                "Print one value of the answer, such as result.handle, job or summary.distance.rms. The "
                "summary goes to standard error.");
    print_entry("--server ADDRESS",
                "A URL, HOST:PORT or unix:PATH; or set GEOMD_SERVER. Without either, geom uses the daemon at "
                "127.0.0.1:7340 if it is yours or the system's, and otherwise starts one for this command alone.");
    print_entry("--token-file FILE", "A file whose first line is the daemon's token; or set GEOMD_TOKEN.");
}

static void print_overview(void)
{
    puts("geom: asks geomd geometry questions.\n\nUsage: geom METHOD --field value ... [-o FILE]\n"
         "       geom METHOD --help\n\n"
         "  geom project-points --target part.stl --at scan.ply --sign normal -o deviation.ply\n\n"
         "A value is a file, a folder, a handle, JSON or a comma-separated list.\n\nMethods:");
    for (const Method *const *method = method_table; *method; method++)
        print_entry(dashed((*method)->name).text, (*method)->summary);
    print_entry("status", "Tell the daemon's version, device, memory and limits.");
}

void help_print(const Method *method)
{
    if (!method) {
        print_overview();
    } else {
        printf("geom %s: %s\n", dashed(method->name).text, method->summary);
        if (method->details) {
            putchar('\n');
            print_wrapped(method->details, 0, 0);
        }
        puts("\nFields:");
        print_fields(method->fields, "");
        print_outputs("Outputs", method->outputs);
        print_outputs("In the summary", method->figures);
        if (method->computes) {
            puts("\nFields of every compute method:");
            print_fields(call_option_fields, "");
        }
    }
    print_own_flags();
}
