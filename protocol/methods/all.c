#include "protocol/methods/all.h"

#define ADDRESS(name) &name##_method,
const Method *const method_table[] = {EACH_METHOD(ADDRESS) NULL};

Status method_find(const char *name, const Method **method)
{
    for (const Method *const *candidate = method_table; *candidate; candidate++)
        if (strcmp((*candidate)->name, name) == 0) {
            *method = *candidate;
            return STATUS_OK;
        }
    Suggestion suggestion = {.typed = name};
    for (const Method *const *candidate = method_table; *candidate; candidate++)
        suggestion_offer(&suggestion, (*candidate)->name);
    return FAIL(STATUS_UNIMPLEMENTED, "there is no method `%s`; did you mean `%s`?", name, suggestion.nearest);
}
