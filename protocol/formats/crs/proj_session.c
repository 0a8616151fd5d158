#include "protocol/formats/crs/proj_session.h"

#include "common/installation.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static PJ_CONTEXT *shared_context;

static void ignore_message(void *unused, int level, const char *message)
{
}

static PROJ_FILE_HANDLE *open_nothing(PJ_CONTEXT *context, const char *path, PROJ_OPEN_ACCESS access, void *unused)
{
    return NULL;
}

static int refuse_path(PJ_CONTEXT *context, const char *path, void *unused)
{
    return 0;
}

/* A crs can name grid and init files. PROJ wants every callback set, but with no file open calls none of the rest. */
static bool forbid_files(PJ_CONTEXT *context)
{
    void (*never_called)(void) = (void (*)(void))refuse_path;
    PROJ_FILE_API files = {.version = 1,
                           .open_cbk = open_nothing,
                           .exists_cbk = refuse_path,
                           .mkdir_cbk = refuse_path,
                           .unlink_cbk = refuse_path};
    files.read_cbk = (__typeof__(files.read_cbk))never_called;
    files.write_cbk = (__typeof__(files.write_cbk))never_called;
    files.seek_cbk = (__typeof__(files.seek_cbk))never_called;
    files.tell_cbk = (__typeof__(files.tell_cbk))never_called;
    files.close_cbk = (__typeof__(files.close_cbk))never_called;
    files.rename_cbk = (__typeof__(files.rename_cbk))never_called;
    return proj_context_set_fileapi(context, &files, NULL);
}

static PJ_CONTEXT *new_context(void)
{
    PJ_CONTEXT *context = proj_context_create();
    if (!context)
        return NULL;
    proj_log_func(context, NULL, ignore_message);
    /* A package that brings PROJ brings the database of that version. PROJ_DATA may name another, such as conda's. */
    InstalledPath data = installed_path("share/proj");
    if (access(data.text, F_OK) == 0)
        proj_context_set_search_paths(context, 1, (const char *[]){data.text});
    proj_context_set_enable_network(context, false);
    if (proj_context_get_database_path(context) && forbid_files(context)) /* the first opens the database */
        return context;
    proj_context_destroy(context);
    return NULL;
}

Status session_open(ProjSession *session)
{
    pthread_mutex_lock(&turn);
    if (!shared_context)
        shared_context = new_context();
    *session = (ProjSession){.context = shared_context};
    if (!shared_context)
        return FAIL(STATUS_FAILED_PRECONDITION, "PROJ cannot open proj.db; install its data, or set PROJ_DATA");
    return STATUS_OK;
}

void session_close(ProjSession *session)
{
    arena_release(&session->arena);
    pthread_mutex_unlock(&turn);
}

static void destroy(void *made)
{
    proj_destroy(made);
}

PJ *session_own(ProjSession *session, PJ *made)
{
    if (!made)
        return NULL;
    HostPolicy policy = host_set_policy(HOST_OVERDRAW); /* so that NULL means a bad crs, not a busy daemon */
    Status status = arena_defer(&session->arena, destroy, made);
    host_set_policy(policy);
    return status == STATUS_OK ? made : NULL;
}

Status session_parse_crs(ProjSession *session, const char *text, PJ **crs)
{
    char typed[512]; /* without its type, a PROJ string is an operation */
    if (strncmp(text, "+proj=", 6) == 0 && snprintf(typed, sizeof typed, "%s +type=crs", text) < (int)sizeof typed)
        *crs = session_own(session, proj_create(session->context, typed));
    else /* PROJ would take any other text for part of a name, and guess. */
        *crs = strpbrk(text, ":[") ? session_own(session, proj_create(session->context, text)) : NULL;
    if (!*crs || !proj_is_crs(*crs))
        return INVALID("the crs \"%.60s\" is unknown; give an EPSG code such as \"EPSG:2100\", or WKT", text);
    return STATUS_OK;
}

PJ *session_look_up(ProjSession *session, int code, PJ_CATEGORY category)
{
    char text[16];
    snprintf(text, sizeof text, "%d", code);
    return session_own(session, proj_create_from_database(session->context, "EPSG", text, category, false, NULL));
}

PJ *session_unbound(ProjSession *session, PJ *crs)
{
    if (proj_get_type(crs) != PJ_TYPE_BOUND_CRS)
        return crs;
    return session_own(session, proj_get_source_crs(session->context, crs));
}

PJ *session_horizontal(ProjSession *session, PJ *crs)
{
    crs = session_unbound(session, crs);
    if (proj_get_type(crs) != PJ_TYPE_COMPOUND_CRS)
        return crs;
    return session_unbound(session, session_own(session, proj_crs_get_sub_crs(session->context, crs, 0)));
}

double session_axis_unit(ProjSession *session, const PJ *crs, int axis)
{
    PJ *system = session_own(session, proj_crs_get_coordinate_system(session->context, crs));
    double unit = 0;
    if (system && axis < proj_cs_get_axis_count(session->context, system))
        proj_cs_get_axis_info(session->context, system, axis, NULL, NULL, NULL, &unit, NULL, NULL, NULL);
    return unit;
}

bool is_geographic(const PJ *crs)
{
    return proj_get_type(crs) == PJ_TYPE_GEOGRAPHIC_2D_CRS || proj_get_type(crs) == PJ_TYPE_GEOGRAPHIC_3D_CRS;
}
