/* Asks a client for the descriptors of its handover, and waits for them. libmicrohttpd must leave the socket alone
 * meanwhile, so the connection has to be suspended. Only the loop thread uses this. */
#pragma once

#include "common/status.h"

typedef struct Prompt Prompt;

/* `count` is negative if the client has hung up. The descriptors are the callee's, and the prompt has ended. */
typedef void DescriptorsCallback(void *owner, const int *descriptors, int count);

Status prompt_begin(int socket, DescriptorsCallback *on_descriptors, void *owner, Prompt **prompt);
void prompt_end(Prompt *prompt); /* NULL is allowed */
