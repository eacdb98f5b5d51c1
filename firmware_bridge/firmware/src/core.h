// The protocol, the states and the safety rules, the same on every board.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

void core_start(void);
void core_poll(void);  // call it all the time

#ifdef __cplusplus
}
#endif
