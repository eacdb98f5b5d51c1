// What a board estimates from its counts: speeds, momentum, and whether they fit the commands. board/motion.py, in C.
#pragma once

#include "guard.h"
#include "history.h"

typedef struct {
  int8_t offset;     // from the count at which the last move ended
  int8_t neighbour;  // the other count, as an offset, once it has been seen
} Flicker;

typedef struct {  // the evidence that a DC drive does not follow its commands
  double stalled_s, overdue_s, expected_speed, expected_distance;
  int8_t pushing;
  double pushed_s, least_against, most_along;
} DriveEvidence;

typedef struct {  // the evidence that the angle sensor is dead
  double still_s, jolted_s, jolt_distance, slow_speed;
} PoleEvidence;

typedef struct {  // where dead reckoning puts a DC drive
  double momentum, speed, distance;
  bool impulse_due;  // the momentum has yet to take in `command`
  double command;
  double friction_impulse;  // in one tick
} Reckoning;

typedef struct {
  double speed, spin, last_spin;
  double from_hanging, sine;  // the pole's angle, which is θ − π, and sinθ
  double momentum;            // of drive and pole together, as a speed: only the motor and friction change it
  double momentum_change;     // in the last tick
  // What the commands that have yet to show will add to the speed and to the position, and the first a tick ago.
  double speed_gain, distance_gain, last_speed_gain;
  double position_backlog, angle_backlog;  // the earlier sensor's movement that the later one has yet to match
  Flicker position_flicker, angle_flicker;
  bool moved, turned;  // in the last tick, by more than a flicker
  bool angle_known;
  bool stopped_dead;  // the angle has stopped faster than a pole can
  // The fields above start as zeros.
  double reach, count_speed, wrong_speed, stall_distance;
  double unstoppable_spin;
  double rebound_decay;  // in one tick
  Limits limits;
  Config config;
  DriveEvidence drive;
  PoleEvidence pole;
  Reckoning reckoned;
  History pending;       // the expected accelerations of the last commands
  History early_counts;  // of the earlier sensor
} Motion;

static inline int8_t sign_of(double value) { return value > 0 ? 1 : value < 0 ? -1 : 0; }

void motion_start(Motion *motion);    // once `config` and `limits` are set
void motion_restart(Motion *motion);  // as the drive comes on
void place_pole(Motion *motion, int32_t counts_from_hanging);
void motion_update(Motion *motion, int32_t moved, int32_t turned);
Outlook look_ahead(const Motion *motion, double position, bool with_pole);
void note_command(Motion *motion, double command);  // the one that is applied from this tick on
void reckon(Reckoning *reckoned, const Motion *motion, double command);
void finish_reckoning(Reckoning *reckoned, const Motion *motion);  // before its momentum is read
Fault check_drive(DriveEvidence *drive, const Motion *motion, double command);
Fault check_pole(PoleEvidence *pole, const Motion *motion, int32_t counts_from_hanging);
