#include "daemon/system/config.h"

#include "protocol/openapi.h"
#include "protocol/text.h"

#include <ctype.h>
#include <getopt.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

Config config;

typedef enum { TEXT, REPEATED, SIZE, COUNT, SECONDS, SWITCH } FlagType;

typedef struct {
    const char *name;
    FlagType type;
    void *value;
    const char *placeholder, *fallback, *help;
} Flag;

static const Flag flags[] = {
    {"listen", REPEATED, &config.listen, "ADDRESS", NULL,
     "HOST:PORT or unix:PATH, repeatable; port 0 picks one (127.0.0.1:7340)"},
    {"device", TEXT, &config.device, "NAME", "auto", "auto, cpu, cuda or cuda:N"},
    {"state-dir", TEXT, &config.state_dir, "DIR", NULL,
     "objects and jobs ($STATE_DIRECTORY, else $XDG_STATE_HOME/geomd)"},
    {"device-memory", SIZE, &config.device_memory, "SIZE", NULL, "such as 512M or 8G (80% of what is free)"},
    {"host-memory", SIZE, &config.host_memory, "SIZE", NULL, "(half of the RAM or of the cgroup's limit)"},
    {"disk", SIZE, &config.disk, "SIZE", NULL, "(80% of what is free)"},
    {"space-disk", SIZE, &config.space_disk, "SIZE", NULL, "what each space may store (all of --disk)"},
    {"allow", REPEATED, &config.allow, "WHO", NULL,
     "USER, @GROUP or all, repeatable: who else may call without a token"},
    {"token-file", TEXT, &config.token_file, "FILE", NULL,
     "TOKEN or NAME:TOKEN on each line; a name is a space of its own"},
    {"cors", REPEATED, &config.cors, "ORIGIN", NULL, "a site whose pages may call with a token, repeatable"},
    {"tls-cert", TEXT, &config.tls_cert, "FILE", NULL, "a PEM certificate chain, for HTTPS on every TCP address"},
    {"tls-key", TEXT, &config.tls_key, "FILE", NULL, "its private key"},
    {"insecure", SWITCH, &config.insecure, "", NULL, "listen off loopback without tokens or TLS, and allow all"},
    {"max-json", SIZE, &config.max_json, "SIZE", "64M", "JSON text in one request"},
    {"max-body", SIZE, &config.max_body, "SIZE", "8G", "one request's body"},
    {"max-connections", COUNT, &config.max_connections, "N", "1024", "open connections"},
    {"max-queue", COUNT, &config.max_queue, "N", "1024", "jobs that wait"},
    {"client-timeout", SECONDS, &config.client_timeout, "SECONDS", "30", "how long a client may stall"},
    {"device-timeout", SECONDS, &config.device_timeout, "SECONDS", "60",
     "how long the device may stall before a restart"},
    {"grace", SECONDS, &config.grace, "SECONDS", "30", "how long calls get to finish after SIGTERM"},
};

enum { FLAG_COUNT = COUNT_OF(flags), HELP = FLAG_COUNT, VERSION, OPENAPI, OPTION_COUNT };

static void print_help(void)
{
    puts("geomd: answers geometry questions over HTTP, on a GPU if there is one.\n\nUsage: geomd [FLAG]...\n");
    for (const Flag *flag = flags; flag < flags + FLAG_COUNT; flag++) {
        char usage[64];
        snprintf(usage, sizeof usage, "--%s %s", flag->name, flag->placeholder);
        printf("  %-26s%s", usage, flag->help);
        printf(flag->fallback ? " (%s)\n" : "\n", flag->fallback);
    }
    puts("  --help, --version, --openapi   print this, the version or the OpenAPI document, and exit\n\nEach flag may "
         "be set in the environment instead, as in GEOMD_DEVICE_MEMORY=8G.");
}

static _Noreturn void print_and_exit(int option)
{
    if (option == OPENAPI) {
        json_t *document = openapi_document();
        json_dumpf(document, stdout, JSON_INDENT(1) | JSON_REAL_PRECISION(15));
        json_decref(document);
    } else if (option == VERSION) {
        puts("geomd " GEOMD_VERSION);
    } else {
        print_help();
    }
    exit(EXIT_SUCCESS);
}

static Status read_amount(const Flag *flag, const char *text)
{
    static const char units[] = "KMGT";
    char *rest;
    double amount = strtod(text, &rest);
    const char *unit = flag->type == SIZE && *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
    if (unit) {
        amount = ldexp(amount, 10 * (int)(unit - units + 1));
        rest += 1 + strspn(rest + 1, "iB");
    }
    if (*rest || !(amount >= (flag->type == SECONDS ? 1e-3 : 1) && amount < (flag->type == SIZE ? 0x1p60 : 1e9)))
        return INVALID("--%s must be a positive %s, not \"%s\"", flag->name,
                       flag->type == SIZE ? "size such as 512M or 8G" : "number", text);
    if (flag->type == SECONDS)
        *(double *)flag->value = amount;
    else
        *(size_t *)flag->value = (size_t)amount;
    return STATUS_OK;
}

/* `text` is NULL on the command line. */
static Status read_switch(const Flag *flag, const char *text)
{
    int position = text ? names_find(NAMES("0", "1", "false", "true"), text) : 1;
    if (position < 0)
        return INVALID("in the environment, --%s must be 1, true, 0 or false, not \"%s\"", flag->name, text);
    *(bool *)flag->value = position % 2;
    return STATUS_OK;
}

static Status read_repeat(const Flag *flag, const char *text)
{
    Repeated *list = flag->value;
    int most = list == &config.listen ? MOST_LISTENERS : MOST_REPEATS;
    if (list->count == most)
        return INVALID("--%s may be given at most %d times", flag->name, most);
    list->values[list->count++] = text;
    return STATUS_OK;
}

static Status read_flag(const Flag *flag, const char *text)
{
    switch (flag->type) {
    case TEXT:
        *(const char **)flag->value = text;
        return STATUS_OK;
    case REPEATED:
        return read_repeat(flag, text);
    case SWITCH:
        return read_switch(flag, text);
    default:
        return read_amount(flag, text);
    }
}

static const char *from_environment(const char *name)
{
    const char *text = getenv(name);
    return text && *text ? text : NULL;
}

static Status read_unless_given(const Flag *flag)
{
    char name[64];
    snprintf(name, sizeof name, "GEOMD_%s", flag->name);
    for (char *letter = name; *letter; letter++)
        *letter = *letter == '-' ? '_' : (char)toupper((unsigned char)*letter);
    const char *text = from_environment(name) ? from_environment(name) : flag->fallback;
    if (!text || flag->type != REPEATED)
        return text ? read_flag(flag, text) : STATUS_OK;
    static char *copies[FLAG_COUNT];
    copies[flag - flags] = strdup(text);
    for (char *rest = copies[flag - flags], *value; (value = strtok_r(rest, ",", &rest));)
        TRY(read_flag(flag, value));
    return STATUS_OK;
}

static Status choose_state_dir(void)
{
    static char path[PATH_MAX];
    if (from_environment("STATE_DIRECTORY"))
        snprintf(path, sizeof path, "%s", from_environment("STATE_DIRECTORY"));
    else if (from_environment("XDG_STATE_HOME"))
        snprintf(path, sizeof path, "%s/geomd", from_environment("XDG_STATE_HOME"));
    else if (from_environment("HOME"))
        snprintf(path, sizeof path, "%s/.local/state/geomd", from_environment("HOME"));
    else
        return INVALID("there is no home directory to keep state in; give --state-dir");
    config.state_dir = path;
    return STATUS_OK;
}

/* A systemd service's credentials stand in for the files that no flag has named. */
static void take_credentials(void)
{
    const struct {
        const char *name, **file;
    } credentials[] = {
        {"geomd.token", &config.token_file}, {"geomd.tls-cert", &config.tls_cert}, {"geomd.tls-key", &config.tls_key}};
    static char paths[COUNT_OF(credentials)][PATH_MAX];
    const char *directory = getenv("CREDENTIALS_DIRECTORY");
    for (int i = 0; directory && i < COUNT_OF(credentials); i++) {
        snprintf(paths[i], PATH_MAX, "%s/%s", directory, credentials[i].name);
        if (!*credentials[i].file && access(paths[i], F_OK) == 0)
            *credentials[i].file = paths[i];
    }
}

static Status check_origins(void)
{
    for (int i = 0; i < config.cors.count; i++) {
        const char *origin = config.cors.values[i], *site = strstr(origin, "://");
        if (!config.token_file)
            return INVALID("--cors needs --token-file, or any page of that site could use the daemon as its visitor");
        if (strcmp(origin, "*") != 0 && (!site || !site[3] || strpbrk(site + 3, "/* ")))
            return INVALID("--cors takes an origin such as https://example.org, with no path or last slash, not \"%s\"",
                           origin);
    }
    return STATUS_OK;
}

Status config_read(int argc, char **argv)
{
    struct option options[OPTION_COUNT + 1] = {[HELP] = {"help", .val = HELP},
                                               [VERSION] = {"version", .val = VERSION},
                                               [OPENAPI] = {"openapi", .val = OPENAPI}};
    for (int i = 0; i < FLAG_COUNT; i++)
        options[i] = (struct option){flags[i].name, flags[i].type == SWITCH ? no_argument : required_argument, NULL, i};

    bool given[FLAG_COUNT] = {0};
    for (int chosen; (chosen = getopt_long(argc, argv, "+h", options, NULL)) != -1;) {
        if (chosen == '?')
            return INVALID("see geomd --help");
        if (chosen >= FLAG_COUNT)
            print_and_exit(chosen);
        given[chosen] = true;
        TRY(read_flag(&flags[chosen], optarg));
    }
    if (optind < argc)
        return INVALID("\"%s\" is not a flag; see geomd --help. To call a method, use geom", argv[optind]);
    for (int i = 0; i < FLAG_COUNT; i++)
        if (!given[i])
            TRY(read_unless_given(&flags[i]));
    take_credentials();
    TRY(check_origins());
    if (!config.tls_cert != !config.tls_key)
        return INVALID("--tls-cert and --tls-key go together");
    return config.state_dir ? STATUS_OK : choose_state_dir();
}
