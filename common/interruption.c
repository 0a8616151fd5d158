#include "common/interruption.h"

_Thread_local const int *interruption_watched;

const int *interruption_watch(const int *flag)
{
    const int *before = interruption_watched;
    interruption_watched = flag;
    return before;
}

Status interruption_status(const int *flag)
{
    switch (__atomic_load_n(flag, __ATOMIC_RELAXED)) {
    case INTERRUPTED_BY_CANCEL:
    case INTERRUPTED_BY_OVERSTAY:
        return FAIL(STATUS_CANCELED, "the job was canceled");
    case INTERRUPTED_BY_HANG_UP:
        return FAIL(STATUS_CANCELED, "the client hung up");
    case INTERRUPTED_BY_SHUTDOWN:
        return FAIL(STATUS_UNAVAILABLE, "the daemon is stopping; try again");
    case INTERRUPTED_BY_DEADLINE:
        return FAIL(STATUS_DEADLINE_EXCEEDED, "the call's `timeout` has passed");
    default:
        return STATUS_OK;
    }
}
