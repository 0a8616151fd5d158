#include "client/cli/help.h"

#include "client/cli/command.h"
#include "client/cli/examples.h"
#include "client/cli/spelling.h"
#include "protocol/methods/all.h"

#include <stdio.h>
#include <stdlib.h>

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

static void print_text(const Method *method, const char *text, int column)
{
    char *spelled = spell_as_flags(method, "", text);
    print_wrapped(spelled ? spelled : text, column, column);
    free(spelled);
}

static void print_entry(const Method *method, const char *term, const char *help)
{
    int column = printf("  %s", term);
    printf(column < HELP_COLUMN ? "%*s" : "\n%*s", column < HELP_COLUMN ? HELP_COLUMN - column : HELP_COLUMN, "");
    print_text(method, help, HELP_COLUMN);
}

static void print_fields(const Method *method, const Field *fields, const char *prefix)
{
    static const char *const placeholders[] = {
        [FIELD_BOOL] = "",         [FIELD_INTEGER] = "N",    [FIELD_NUMBER] = "NUMBER", [FIELD_STRING] = "TEXT",
        [FIELD_CHOICE] = "NAME",   [FIELD_CHOICES] = "LIST", [FIELD_NAMES] = "LIST",    [FIELD_LABELS] = "LIST",
        [FIELD_ARRAY] = "ARRAY",   [FIELD_OBJECT] = "FILE",  [FIELD_SITES] = "FILE",    [FIELD_GROUP] = "JSON",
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
        print_entry(method, term, help);
        if (field->members)
            print_fields(method, field->members, path);
    }
}

static void print_outputs(const Method *method, const char *heading, const Output *outputs)
{
    if (outputs)
        printf("\n%s:\n", heading);
    for (; outputs && outputs->name; outputs++)
        print_entry(method, outputs->name, outputs->help);
}

static void print_own_flags(void)
{
    puts("\nFlags of geom itself:");
    print_entry(NULL, "-o, --output FILE",
                "Write the result, in the format that the extension names. A folder gets a COLMAP model, "
                "and a .png a picture, unless the result is an image already. With {stem} in it, the method runs once "
                "for each input file, whose name without its extension takes that place.");
    print_entry(NULL, "--skip-existing", "Do nothing for an output that is there already, so that a batch resumes.");
    print_entry(NULL, "--overwrite", "Let -o replace a file that this command reads.");
    print_entry(NULL, "--json", "Print the answer as JSON, instead of a summary.");
    print_entry(NULL, "--print PATH",
                "Print one value of the answer, such as result.handle, job or summary.distance.rms. The "
                "summary goes to standard error.");
    print_entry(NULL, "--server ADDRESS",
                "A URL, HOST:PORT or unix:PATH; or set GEOMD_SERVER. Without either, geom uses the daemon at "
                "127.0.0.1:7340 if it is yours or the system's, and otherwise starts one for this command alone.");
    print_entry(NULL, "--token-file FILE", "A file whose first line is the daemon's token; or set GEOMD_TOKEN.");
}

#define ADDRESS(name) &name##_method,
#define METHODS(LIST) ((const Method *const[]){LIST(ADDRESS) NULL})

static void print_methods(const char *purpose, const Method *const *methods)
{
    printf("\nMethods for %s:\n", purpose);
    for (; *methods; methods++)
        print_entry(NULL, dashed((*methods)->name).text, (*methods)->summary);
}

static void print_overview(void)
{
    puts("geom: measures scans, meshes, terrain, volumes and camera bundles, on a GPU if there is one.\n\n"
         "Usage: geom METHOD FILE... [--field value]... [-o FILE]\n"
         "       geom METHOD --help\n\n"
         "Examples:\n"
         "  geom inspect part.stl scan.ply --tolerance 0.1 -o report.html\n"
         "  geom sky-view tiles/*.tif -o 'sky/{stem}.tif'\n"
         "  geom bundle-adjust sparse/0 --loss huber -o refined/\n"
         "  geom info survey.laz\n"
         "  geom convert survey.laz -o survey.ply");
    print_methods("point clouds", METHODS(CLOUD_METHODS));
    print_methods("solids", METHODS(SOLID_METHODS));
    print_methods("sky and sun", METHODS(SKY_METHODS));
    print_methods("cameras", METHODS(BUNDLE_METHODS));
    print_methods("rays", METHODS(RAY_METHODS));
    print_methods("rasters and volumes", METHODS(GRID_METHODS));
    print_methods("any file", METHODS(PICTURE_METHODS));
    print_entry(NULL, "info", "Tell what a file holds. It is the same as `describe`.");
    print_entry(NULL, "convert", "Write a file in another format. It is the same as `get`.");
    print_methods("what a running daemon stores", METHODS(OBJECT_METHODS));
    print_entry(NULL, "status", "Tell the daemon's version, device, memory and limits.");
    print_methods("its background jobs", METHODS(JOB_METHODS));
}

static void print_words(void)
{
    puts("\nWords:");
    print_entry(NULL, "site",
                "A place where the question is asked: a cloud's point, a mesh's vertex, or the centre of a cell.");
    print_entry(NULL, "field",
                "Named values, one for each site, such as `distance`. A flag of a method is a field of its request.");
    print_entry(
        NULL, "FILE",
        "A file, a COLMAP folder, JSON, or the handle that `put` or --keep gave. Several files are joined. Say what "
        "a file does not with its flag and .crs, .units, .up, .spacing, .columns or .lod, as in --scene.crs "
        "EPSG:28992.");
    print_entry(NULL, "ARRAY, LIST", "Values with commas between them, JSON, or a .npy or .json file.");
}

static void print_method(const Method *method)
{
    Dashed name = dashed(method->name);
    printf("geom %s: %s\n\nExample:\n  geom %s %s\n", name.text, method->summary, name.text, example_of(method));
    if (method->details) {
        puts("\nHow it works:");
        print_text(method, method->details, 0);
    }
    puts("\nFields:");
    print_fields(method, method->fields, "");
    print_outputs(method, "Outputs", method->outputs);
    print_outputs(method, "In the summary", method->figures);
    if (method->computes) {
        puts("\nFields of every compute method:");
        print_fields(method, call_option_fields, "");
        print_words();
    }
}

void help_print(const Method *method)
{
    if (method)
        print_method(method);
    else
        print_overview();
    print_own_flags();
}
