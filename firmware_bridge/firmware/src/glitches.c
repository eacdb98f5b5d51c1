#include "glitches.h"

#include <math.h>
#include <stdlib.h>

#include "target.h"

// glitches.py gives the reason for each of these.
#define DEBOUNCE_US 2000
#define WIDEST_GATE_RAD (30 * (M_PI / 180))
#define NARROWEST_GATE_RAD (5 * (M_PI / 180))
#define MOST_ERRORS 8
#define CONFIRMING_READINGS 3
#define NOISE_COUNTS 3
#define BLANK_GATE_DIVISOR 6
#define RETURN_GATE_DIVISOR 3

void watch_switch(LimitSwitch *limit, bool level, uint32_t clock_us) {
  if (level != limit->level) {
    limit->level = level;
    limit->changed_us = clock_us;
    if (!level && !limit->pressed) limit->pulses++;
  } else if (level != limit->pressed && clock_us - limit->changed_us >= DEBOUNCE_US) {
    limit->pressed = level;
    limit->pulses = 0;  // those pulses were the bounce of a real press
  }
}

uint8_t take_pulses(LimitSwitch *limit) {
  if (limit->level) return 0;
  uint8_t pulses = limit->pulses;
  limit->pulses = 0;
  return pulses;
}

double angle_gate_rad(double spin_limit, double period_s) {
  return fmin(spin_limit * period_s + NARROWEST_GATE_RAD, WIDEST_GATE_RAD);
}

// The distance that a difference of two readings stands for, if they wrap at `mask`, which is all ones.
static int16_t across_wrap(uint16_t difference, uint16_t mask) {
  difference &= mask;
  return difference > mask >> 1 ? difference | ~mask : difference;
}

static int32_t withhold(ReadingFilter *filter, uint8_t in_line) {
  if (!filter->lost) {
    filter->withheld++;
    filter->in_line = in_line;
    if (++filter->error_count == MOST_ERRORS) {
      filter->lost = true;
      filter->speed = 0;
      filter->wild = filter->withheld;
    }
  }
  return filter->speed;
}

static int32_t accept_reading(ReadingFilter *filter, int32_t error, int32_t speed_change, uint8_t wild) {
  int32_t step = filter->speed + error;
  filter->speed = across_wrap(filter->speed + speed_change, filter->mask);
  filter->last_error = speed_change == error ? error : 0;
  if (filter->accepted < CONFIRMING_READINGS) filter->accepted++;
  filter->wild = wild;
  filter->withheld = filter->in_line = 0;
  if (filter->error_count) filter->error_count--;
  return step;
}

// After a knock the readings leave the prediction at a steady rate. Wild ones jump away, and do not.
static int32_t follow_line(ReadingFilter *filter, int32_t error) {
  int32_t drift = across_wrap(error - filter->offset, filter->mask);
  bool straight = filter->in_line < 2 || labs(drift - filter->drift) <= filter->gate / 2;
  uint8_t in_line = straight ? filter->in_line + 1 : 2;
  filter->offset = error;
  filter->drift = drift;
  if (in_line >= CONFIRMING_READINGS) {
    // A knock during the gap gives an error between 0 and twice `middle`, depending on when it came.
    int32_t middle = drift * (filter->withheld + 1) / 2;
    int32_t beyond = across_wrap(error - middle, filter->mask);
    bool just_started = filter->accepted < CONFIRMING_READINGS;  // so the first readings may have been the wild ones
    if (labs(beyond) <= labs(middle) + filter->gate || just_started)
      return accept_reading(filter, middle + beyond, drift, filter->withheld + 1 - in_line);
  }
  return withhold(filter, in_line);
}

// Whether this tick's move passes the blank reading, at which a potentiometer stays while in its gap.
static bool runs_into_gap(const ReadingFilter *filter, uint16_t reading, int16_t margin) {
  int16_t ahead = across_wrap(reading - filter->estimate, filter->mask);
  int16_t speed = filter->speed;
  return !filter->withheld && ahead >= (speed < 0 ? speed : 0) - margin && ahead <= (speed > 0 ? speed : 0) + margin;
}

static int32_t classify(ReadingFilter *filter, uint16_t reading) {
  int32_t error = across_wrap(reading - filter->estimate - filter->speed, filter->mask);
  int32_t size = labs(error);
  int32_t gate = filter->gate;
  // A failed transfer gives all zeros or all ones, which can lie near the truth. So these must fit closely.
  bool blank = reading == 0 || reading == filter->mask;
  if (blank) {
    int32_t widest = gate / BLANK_GATE_DIVISOR;
    gate = NOISE_COUNTS + (2 * filter->usual_error < widest ? 2 * filter->usual_error : widest);
  }
  if (size <= gate || (blank && filter->may_have_gap && runs_into_gap(filter, reading, gate))) {
    int32_t decayed = filter->usual_error * 7 >> 3;  // it loses an eighth in each tick
    if (!blank) filter->usual_error = size > decayed ? size : decayed;
    // After a gap, this is the change of speed if the acceleration was constant. An AVR is slow to divide.
    int32_t speed_change = filter->withheld ? 2 * error / (filter->withheld + 2) : error;
    return accept_reading(filter, error, speed_change, filter->withheld);
  }
  if (blank && filter->accepted == CONFIRMING_READINGS) return withhold(filter, 0);
  int32_t tolerance = filter->gate / RETURN_GATE_DIVISOR;
  if (!filter->withheld && labs(error + 2 * filter->last_error) <= tolerance && tolerance < labs(filter->last_error))
    return accept_reading(filter, error, -filter->last_error, 1);  // back on the old track: the last one was wild
  return follow_line(filter, error);
}

OUT_OF_LINE int32_t filter_reading(ReadingFilter *filter, uint16_t reading, bool failed) {
  int32_t step;
  filter->wild = 0;
  if (failed) {
    step = withhold(filter, 0);
  } else if (filter->lost || !filter->accepted) {  // forget the motion, and take this reading as it is
    *filter = (ReadingFilter){.mask = filter->mask, .gate = filter->gate, .may_have_gap = filter->may_have_gap,
                              .estimate = filter->estimate, .accepted = 1};
    step = across_wrap(reading - filter->estimate, filter->mask);
  } else {
    step = classify(filter, reading);
  }
  filter->estimate = across_wrap(filter->estimate + step, filter->mask);
  return step;
}
