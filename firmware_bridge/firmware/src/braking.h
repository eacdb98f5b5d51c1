// How a board brings a DC drive to rest, with both of its sensors or with one.
// upright.firmware_bridge.board.braking, in C.
// Each function gives the next command, and returns false once the drive can go off. `position` is the counted one.
#pragma once

#include "motion.h"

typedef struct {
  double seconds, calm_s, damped_s, last_speed, drift;
  bool is_swayed;  // by a heavy pole, which would go on shaking the free drive towards an end stop
} Brake;

// With both sensors, it takes out the momentum of the drive and its pole together.
bool steer_brake(Brake *brake, const Motion *motion, double position, double *command);

// Comes before `steer_brake`. It returns false while the pole hangs, and once only the time for braking is left.
bool damp_pole(Brake *brake, const Motion *motion, double position, double *command);

// By dead reckoning. It first moves in the direction `retreat`, which frees a drive that met an end stop.
bool steer_without_position(Brake *brake, const Motion *motion, double position, int8_t retreat, double *command);

// The drive acts as a damper until the pole no longer drags it about. This needs no angle.
bool steer_by_damping(Brake *brake, const Motion *motion, double position, double *command);
