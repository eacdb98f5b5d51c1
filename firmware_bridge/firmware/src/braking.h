// How a board brings a DC drive to rest, with both of its sensors or with one.
// upright.firmware_bridge.board.braking, in C.
// Each `steer_` function gives the next command, and returns false once the drive can go off. `position` is the counted one.
#pragma once

#include "motion.h"

typedef struct {
  double seconds, calm_s, damped_s, last_speed, drift;
  bool is_swayed;  // by a heavy pole, which would go on shaking the free drive towards an end stop
} Brake;

// With both sensors, it takes out the momentum of the drive and its pole together.
bool steer_brake(Brake *brake, const Motion *motion, double position, double *command);

// By dead reckoning. It first moves in the direction `retreat`, which frees a drive that met an end stop.
bool steer_without_position(Brake *brake, const Motion *motion, double position, int8_t retreat, double *command);

// The drive acts as a damper for as long as one of these two says so. Each counts a tick towards its time limit.
bool is_dragged(Brake *brake, const Motion *motion);   // without the angle: the pole still drags the drive about
bool pole_swings(Brake *brake, const Motion *motion);  // with it: the pole does not yet hang
double damping_command(const Motion *motion, double position);
