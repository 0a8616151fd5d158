#include "protocol/formats/crs/wkt.h"

#include "protocol/formats/attributes.h"
#include "protocol/text.h"

#include <stdio.h>
#include <stdlib.h>

Status crs_set_text(Object *object, const char *text)
{
    return object_set_attribute(object, "crs", text_to_json(text, strlen(text)));
}

Status crs_set_epsg(Object *object, int code)
{
    char text[24];
    snprintf(text, sizeof text, "EPSG:%d", code);
    return crs_set_text(object, text);
}

int session_identify(ProjSession *session, PJ *crs)
{
    enum { EQUIVALENT = 70 }; /* PROJ's confidence where only the names differ */
    int *confidence = NULL, code = 0;
    PJ_OBJ_LIST *matches = proj_identify(session->context, session_unbound(session, crs), "EPSG", NULL, &confidence);
    int count = matches ? proj_list_get_count(matches) : 0;
    if (count > 0 && confidence[0] >= EQUIVALENT && (count == 1 || confidence[1] < confidence[0])) {
        const char *id = proj_get_id_code(session_own(session, proj_list_get(session->context, matches, 0)), 0);
        code = id ? (int)strtol(id, NULL, 10) : 0;
    }
    proj_list_destroy(matches);
    proj_int_list_destroy(confidence);
    return code;
}

const char *session_as_wkt(ProjSession *session, const PJ *crs, PJ_WKT_TYPE dialect)
{
    const char *wkt = proj_as_wkt(session->context, crs, dialect, NAMES("MULTILINE=NO"));
    return wkt ? wkt : proj_as_wkt(session->context, crs, PJ_WKT2_2019, NAMES("MULTILINE=NO"));
}

static int identify_part(ProjSession *session, PJ *crs, int part)
{
    if (proj_get_type(crs) != PJ_TYPE_COMPOUND_CRS)
        return 0;
    return session_identify(session, session_own(session, proj_crs_get_sub_crs(session->context, crs, part)));
}

Status session_read_wkt(ProjSession *session, const char *wkt, size_t length, Object *object)
{
    char *text;
    TRY(ARENA_ZEROED(&session->arena, length + 1, &text));
    memcpy(text, wkt, length);
    PJ *crs;
    if (session_parse_crs(session, text, &crs) != STATUS_OK)
        return *text ? crs_set_text(object, text) : STATUS_OK;
    int code = session_identify(session, crs), vertical = code ? 0 : identify_part(session, crs, 1);
    int horizontal = vertical ? identify_part(session, crs, 0) : 0;
    char codes[32];
    snprintf(codes, sizeof codes, "EPSG:%d+%d", horizontal, vertical);
    return code ? crs_set_epsg(object, code) : crs_set_text(object, horizontal ? codes : text);
}

Status crs_read_wkt(const char *wkt, size_t length, Object *object)
{
    ProjSession session;
    Status status = session_open(&session);
    if (status == STATUS_OK)
        status = session_read_wkt(&session, wkt, length, object);
    session_close(&session);
    return status;
}

static Status write_wkt(ProjSession *session, Arena *arena, const char *text, const char **wkt)
{
    PJ *crs;
    TRY(session_parse_crs(session, text, &crs));
    const char *made = session_as_wkt(session, crs, PJ_WKT1_GDAL);
    char *copy;
    TRY(ARENA_NEW(arena, strlen(made ? made : text) + 1, &copy));
    *wkt = memcpy(copy, made ? made : text, strlen(made ? made : text) + 1);
    return STATUS_OK;
}

Status crs_write_wkt(Arena *arena, const char *crs, const char **wkt)
{
    ProjSession session;
    Status status = session_open(&session);
    if (status == STATUS_OK)
        status = write_wkt(&session, arena, crs, wkt);
    session_close(&session);
    return status;
}
