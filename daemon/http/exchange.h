/* One HTTP request and its response. Only the loop thread uses this. */
#pragma once

#include <microhttpd.h>

typedef struct Exchange Exchange;

/* libmicrohttpd's callbacks. */
enum MHD_Result exchange_handle(void *unused, struct MHD_Connection *http, const char *path, const char *verb,
                                const char *version, const char *data, size_t *size, void **context);
void exchange_completed(void *unused, struct MHD_Connection *http, void **context, enum MHD_RequestTerminationCode why);

/* For a suspended exchange. Each ends the wait: the first cancels the call, and the second answers `unavailable`. */
void exchange_hang_up(Exchange *exchange);
void exchange_give_up(Exchange *exchange);
