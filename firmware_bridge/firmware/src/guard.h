// The travel guard, which stands between every command and the motor: sim/guard.py, in C.
// The core computes in `double`. On an AVR that has 32 bits, and elsewhere it matches the Python digit for digit.
#pragma once

#include <math.h>

#include "protocol.h"
#include "target.h"

#define SPEED_SMOOTHING_S 0.01
#define REACTION_TICKS 1.5

typedef struct {
  bool stepper;  // it limits its own speed
  double period_s, position, speed, gain, braking, reaction_s;
  // What follows from those and from the configuration, worked out once: an AVR takes 30 µs to divide.
  double half_hold_s, slack, slack_squared, twice_braking, command_per_momentum, command_per_emf, command_per_speed;
  double dead_band, rate_hz, smoothing, delay_s, steps_per_acceleration, speed_per_step, distance_per_step;
  double free_room;  // in which a drive at rest may have a full command
  double push, open_damping, duty_damping, most_force;  // for the acceleration that a command is expected to give
} Limits;

typedef struct {  // the rig when the next command starts to act
  double centre_of_mass, momentum, speed;
} Outlook;

double clip(double value, double low, double high);
double clip_size(double value, double most);  // to the range from -most to most

// Call this once `period_s` and `speed` are set.
void complete_limits(Limits *limits, const Config *config);
double estimate_speed(const Limits *limits, double speed, double moved);
double expected_acceleration(const Limits *limits, double speed, double command);
double guard(const Limits *limits, const Outlook *outlook, double command);
