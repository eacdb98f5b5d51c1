// Telling a bad sample from a real event. board/glitches.py, in C.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Debounces a switch: it is `pressed` or released once its pin has kept that level for 2 ms. Starts as all zeros.
typedef struct {
  bool level, pressed;
  uint8_t pulses;
  uint32_t changed_us;
} LimitSwitch;

void watch_switch(LimitSwitch *limit, bool level, uint32_t clock_us);

// The pulses since the last call. They wait while the pin is active, as they may still prove to be bounce.
uint8_t take_pulses(LimitSwitch *limit);

// An outlier filter for a sensor of up to 16 bits that is read once a tick. A reading within `gate` of the prediction
// at constant speed passes unchanged and at once. Any other is withheld, and the prediction stands in for it.
typedef struct {
  uint16_t mask;
  int32_t gate, estimate;
  int32_t speed;                    // in counts a tick
  uint8_t accepted;                 // readings since the start, counted up to CONFIRMING_READINGS
  int32_t last_error, usual_error;  // of accepted readings: the last one, and a peak that decays
  uint8_t withheld, in_line;        // readings in a row, and how many of the last of them lie on a line
  int32_t offset, drift;            // that line: its distance from the prediction, and how that changes in a tick
  uint8_t error_count;              // rises by 1 for a withheld reading, and falls by 1 for an accepted one
  bool lost;                        // it has reached MOST_ERRORS
  uint8_t wild;                     // the readings that the last update found to have been wild
  bool may_have_gap;  // a reading that runs into zero may stay there
} ReadingFilter;

// How far from its prediction a hard knock can put the pole in one tick.
double angle_gate_rad(double spin_limit, double period_s);

// Takes a tick's reading, unless it `failed`. Returns how far the estimate has moved.
int32_t filter_reading(ReadingFilter *filter, uint16_t reading, bool failed);
