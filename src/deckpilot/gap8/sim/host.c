/* The two registers that only simulators have: the console and the exit status. */
#include "machine.h"

bool host_access(Machine *m, Access *access) {
    if (access->store && access->address == GAP8_EXIT) {
        m->exited = access->value & GAP8_EXIT_NOW;
        m->exit_status = access->value & ~GAP8_EXIT_NOW;
        return true;
    }
    if (access->store && access->address - GAP8_CONSOLE < GAP8_CONSOLE_BYTES) {
        if (m->console_bytes == CONSOLE_BYTES) {
            fault(m, access->core, "more than %d bytes on the console", CONSOLE_BYTES);
        }
        m->console[m->console_bytes++] = (char)access->value;
        return true;
    }
    return false;
}
