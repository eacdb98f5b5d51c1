// The last few values of a signal that changes once a tick, newest first: sim/history.py, in C.
#pragma once

#include <stdint.h>

#define MOST_DELAY_TICKS 48
#define MOST_STEPS 32767

typedef struct {
  double total, weighted;  // over the last ticks: the sum of the values, and of each times its mean age in ticks
  double share, share_age;  // of the oldest value, which lies only partly within those ticks
  uint8_t whole;
  int16_t values[MOST_DELAY_TICKS + 1];
} History;

void history_start(History *history, double ticks);

// Adds a value, and brings the sums up to date.
void remember(History *history, int16_t value);
