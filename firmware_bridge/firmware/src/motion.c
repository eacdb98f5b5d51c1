#include "motion.h"

#include <stddef.h>
#include <string.h>

// motion.py gives the reason for each of these.
#define STALL_S 0.042
#define STILL_POLE_S 0.205
#define CATCH_S 0.0425
#define VERTICAL_RAD 0.03
#define HELD_LEAN_RAD 0.5
#define HELD_LEAN_S 0.6025
#define JOLT_S 0.1
#define STALL_DIVISOR 50
#define STALL_COUNTS 8
#define WRONG_SPEED 0.5
#define WRONG_WAY_COUNTS 4
#define POLE_ERROR 0.5
#define BLIND_MOMENTUM 1.5
#define REBOUND 0.6
#define REBOUND_S 0.2

#define FLICKER_CLIP 3  // this many counts are a move from any offset, so a byte is enough for the arithmetic

// Tells a move from a flicker between two counts, which is all that an encoder with a broken wire gives.
static bool is_move(Flicker *flicker, int32_t counts) {
  int8_t step = counts > FLICKER_CLIP ? FLICKER_CLIP : counts < -FLICKER_CLIP ? -FLICKER_CLIP : counts;
  int8_t offset = flicker->offset + step;
  if (offset > 1 || offset < -1 || offset * flicker->neighbour < 0) {
    flicker->offset = flicker->neighbour = 0;
    return true;
  }
  flicker->offset = offset;
  if (!flicker->neighbour) flicker->neighbour = offset;
  return false;
}

static double wrap(double angle) {
  return fabs(angle) < M_PI ? angle : angle - 2 * M_PI * floor(angle * (0.5 / M_PI) + 0.5);
}

// For an angle from -π to π.
static OUT_OF_LINE double sine_of(double angle) {
#ifdef ARDUINO_ARCH_AVR
  // A minimax polynomial, in half of the library's time. Its error is under 0.0001: a count of 4096 is 0.0015 rad.
  const double LINEAR = 0.99969677;
  const double CUBIC = -0.16567308;
  const double QUINTIC = 0.00751438;
  if (fabs(angle) > M_PI / 2) angle = copysign(M_PI, angle) - angle;
  double square = angle * angle;
  return angle * (LINEAR + square * (CUBIC + square * QUINTIC));
#else
  return sin(angle);
#endif
}

// sinθ, at the moment that the position's readings show.
static OUT_OF_LINE double sine_of_pole(const Motion *motion) {
  return -sine_of(motion->angle_backlog ? wrap(motion->from_hanging - motion->angle_backlog) : motion->from_hanging);
}

// Takes in the earlier sensor's counts. Returns how many counts the later sensor has yet to match.
static OUT_OF_LINE double hold_back(Motion *motion, int32_t counts) {
  remember(&motion->early_counts, counts > MOST_STEPS ? MOST_STEPS : counts < -MOST_STEPS ? -MOST_STEPS : counts);
  return motion->early_counts.total;
}

OUT_OF_LINE void motion_start(Motion *motion) {
  const Config *config = &motion->config;
  double count = config->position_per_count;
  double period = motion->limits.period_s;
  memset(motion, 0, offsetof(Motion, reach));  // all that is measured
  motion->reach = fmin(config->travel, M_PI);
  motion->count_speed = count / fmax(period, SPEED_SMOOTHING_S);  // the speed that a single count looks like
  motion->wrong_speed = fmax(WRONG_SPEED * motion->reach, WRONG_WAY_COUNTS * motion->count_speed);
  if (!IS_STEPPER(config)) {
    motion->stall_distance = fmax(motion->reach / STALL_DIVISOR, STALL_COUNTS * count);
    double counted_spin = WRONG_WAY_COUNTS * config->radians_per_count / period;
    motion->unstoppable_spin = config->may_have_gap ? INFINITY : fmax(config->swing_rate, counted_spin);
    motion->rebound_decay = 1 - period / REBOUND_S;
    history_start(&motion->early_counts, fabs(config->skew_ticks));
    motion->reckoned.friction_impulse = config->friction * period;
  }
  motion_restart(motion);
}

OUT_OF_LINE void motion_restart(Motion *motion) {
  motion->pole = (PoleEvidence){.still_s = CATCH_S, .slow_speed = motion->speed};
  history_start(&motion->pending, motion->config.delay_ticks);
  motion->speed_gain = motion->distance_gain = motion->last_speed_gain = 0;
  if (IS_STEPPER(&motion->config)) return;
  motion->drive = (DriveEvidence){.least_against = INFINITY};
  motion->reckoned.momentum = motion->momentum;
  motion->reckoned.speed = motion->speed;
  motion->reckoned.distance = 0;
  motion->reckoned.impulse_due = false;
}

// Says where the pole is. Until then, its part of the momentum is left out.
void place_pole(Motion *motion, int32_t counts_from_hanging) {
  if (IS_STEPPER(&motion->config)) return;
  motion->angle_known = true;
  motion->from_hanging = wrap((double)counts_from_hanging * motion->config.radians_per_count);
  motion->sine = sine_of_pole(motion);
}

OUT_OF_LINE void motion_update(Motion *motion, int32_t moved, int32_t turned) {
  const Config *config = &motion->config;
  const Limits *limits = &motion->limits;
  motion->moved = is_move(&motion->position_flicker, moved);
  motion->turned = is_move(&motion->angle_flicker, turned);
  double distance = (double)moved * config->position_per_count;
  double turn = (double)turned * config->radians_per_count;
  if (!IS_STEPPER(config) && config->skew_ticks > 0) {
    distance += motion->position_backlog;
    motion->position_backlog = hold_back(motion, moved) * config->position_per_count;
    distance -= motion->position_backlog;
  } else if (!IS_STEPPER(config) && config->skew_ticks < 0) {
    motion->angle_backlog = hold_back(motion, turned) * config->radians_per_count;
  }
  motion->speed = estimate_speed(limits, motion->speed, distance);
  motion->last_spin = motion->spin;
  motion->spin = estimate_speed(limits, motion->spin, turn);
  if (IS_STEPPER(config)) return;  // it needs no momentum, and its steps leave an AVR no time to spare

  if (motion->turned) motion->stopped_dead = false;
  else if (fabs(motion->last_spin) > motion->unstoppable_spin) motion->stopped_dead = true;

  // The momentum is (1 + s·sin²θ)·q̇ + κ·θ̇·cosθ, and `carried` is its integral over the tick.
  motion->from_hanging = wrap(motion->from_hanging + turn);
  double sine = motion->angle_known ? sine_of_pole(motion) : 0;
  double carried = distance * (1 + config->swing_inertia * sine * sine) + config->recoil * (sine - motion->sine);
  motion->sine = sine;
  double momentum = estimate_speed(limits, motion->momentum, carried);
  motion->momentum_change = momentum - motion->momentum;
  motion->momentum = momentum;
}

// For the guard. `position` is the counted one.
Outlook look_ahead(const Motion *motion, double position, bool with_pole) {
  double speed = motion->speed + motion->speed_gain;
  double ahead = position + motion->distance_gain;
  if (IS_STEPPER(&motion->config)) return (Outlook){ahead + motion->speed * motion->limits.delay_s, speed, speed};
  double momentum = motion->momentum;
  double sine = motion->sine;
  if (!with_pole || motion->stopped_dead) {  // assume the worst of a pole that cannot be seen
    momentum = motion->config.recoil ? BLIND_MOMENTUM * motion->speed : motion->speed;
    sine = sign_of(position);
  }
  ahead += momentum * motion->limits.delay_s - motion->position_backlog + motion->config.recoil * sine;
  return (Outlook){ahead, momentum + motion->speed_gain, speed};
}

OUT_OF_LINE void note_command(Motion *motion, double command) {
  const Limits *limits = &motion->limits;
  double acceleration = IS_STEPPER(&motion->config)
                            ? limits->push * command
                            : expected_acceleration(limits, motion->speed + motion->speed_gain, command);
  remember(&motion->pending, lrint(clip_size(acceleration * limits->steps_per_acceleration, MOST_STEPS)));
  motion->last_speed_gain = motion->speed_gain;
  motion->speed_gain = motion->pending.total * limits->speed_per_step;
  motion->distance_gain = motion->pending.weighted * limits->distance_per_step;
}

OUT_OF_LINE void finish_reckoning(Reckoning *reckoned, const Motion *motion) {
  if (!reckoned->impulse_due) return;
  reckoned->impulse_due = false;
  double impulse = expected_acceleration(&motion->limits, reckoned->speed, reckoned->command) * motion->limits.period_s;
  reckoned->momentum += impulse - clip_size(reckoned->speed + impulse, reckoned->friction_impulse);
}

// Follows a DC drive by dead reckoning, from the last counts and the commands since, in case no more come.
// While counts do come, each tick starts afresh, so its impulse is worked out only if it turns out to be needed.
OUT_OF_LINE void reckon(Reckoning *reckoned, const Motion *motion, double command) {
  if (motion->moved) {  // the encoder may have died within this tick, so start from the one before
    reckoned->momentum = motion->momentum - motion->momentum_change + motion->last_speed_gain;
    reckoned->speed = motion->speed;
    reckoned->distance = 0;
  } else {
    finish_reckoning(reckoned, motion);
  }
  reckoned->command = command;
  reckoned->impulse_due = true;
  if (motion->moved) return;
  finish_reckoning(reckoned, motion);
  // With no counts, the measured momentum is the pole's part alone.
  reckoned->speed = motion->speed + reckoned->momentum - motion->momentum;
  reckoned->distance += reckoned->speed * motion->limits.period_s;
}

// Did a DC drive follow `command`, which it had for the last tick?
OUT_OF_LINE Fault check_drive(DriveEvidence *drive, const Motion *motion, double command) {
  const Limits *limits = &motion->limits;
  double period = limits->period_s;
  double excess = command - clip_size(command, motion->config.stiction);
  int8_t pushing = sign_of(excess);
  if (pushing != drive->pushing) {
    drive->pushing = pushing;
    drive->least_against = INFINITY;
    drive->pushed_s = drive->expected_speed = drive->most_along = 0;
  }

  if (motion->moved) {
    drive->stalled_s = drive->overdue_s = drive->expected_speed = drive->expected_distance = 0;
  } else {  // add up how far the weakest drive would have gone
    drive->stalled_s += period;
    double unexplained = excess * limits->braking * period - motion->momentum_change;  // the pole may take the push
    drive->expected_speed = fmax(drive->expected_speed + pushing * unexplained, 0);
    drive->expected_distance += pushing * drive->expected_speed * period;
    if (fabs(drive->expected_distance) > motion->stall_distance) {
      drive->overdue_s += period;
      double dead_time_s = limits->reaction_s - REACTION_TICKS * fmax(period, motion->config.smoothing_s);
      if (drive->overdue_s > dead_time_s && drive->stalled_s > STALL_S + limits->reaction_s) return FAULT_NO_COUNTS;
    }
  }

  drive->pushed_s += period;
  if (!pushing) return NO_FAULT;
  double along = pushing > 0 ? motion->momentum : -motion->momentum;
  drive->most_along = fmax(along, drive->most_along * motion->rebound_decay);
  if (drive->pushed_s <= limits->reaction_s) return NO_FAULT;  // the command before may still be acting
  double against = fmax(-along, 0);
  drive->least_against = fmin(drive->least_against, against);
  double excess_speed = against - drive->least_against - motion->wrong_speed;
  if (!motion->moved || !motion->turned || excess_speed <= 0) return NO_FAULT;
  // The pole's part of the momentum is known only roughly, and not at all from a sensor that has just died.
  double pole_error = POLE_ERROR * motion->config.recoil * fmax(fabs(motion->spin), fabs(motion->last_spin));
  // A flexing base rings in the arm's speed, which counts for more in the momentum while the pole stands out.
  double ringing = motion->wrong_speed * motion->config.swing_inertia;
  return excess_speed > pole_error + ringing + REBOUND * drive->most_along ? FAULT_WRONG_WAY : NO_FAULT;
}

// Whether the drive speeds up towards the side to which the pole leans, which can hold the pole still.
static bool holds_lean(const Config *config, double jolt, int32_t counts_from_hanging) {
  double lean = wrap((double)counts_from_hanging * config->radians_per_count + M_PI);
  double along = jolt > 0 ? lean : -lean;
  return along > VERTICAL_RAD && along < HELD_LEAN_RAD;
}

// Did the pole respond to the drive's jolts? A jolt that stops it, as in a clean catch, is no evidence.
OUT_OF_LINE Fault check_pole(PoleEvidence *pole, const Motion *motion, int32_t counts_from_hanging) {
  const Config *config = &motion->config;
  double period = motion->limits.period_s;
  pole->still_s = motion->turned ? 0 : pole->still_s + period;
  if (pole->still_s < CATCH_S) {
    pole->jolted_s = pole->jolt_distance = 0;
    pole->slow_speed = motion->speed;
  } else {
    pole->slow_speed += (motion->speed - pole->slow_speed) * (period * (1 / JOLT_S));
    double jolt = motion->speed - pole->slow_speed;
    pole->jolt_distance += jolt * period;
    bool is_jolt = fabs(jolt) > config->jolt && fabs(pole->jolt_distance) > config->jolt_distance;
    bool holding = is_jolt && pole->still_s < HELD_LEAN_S && holds_lean(config, jolt, counts_from_hanging);
    if (pole->jolted_s || (is_jolt && !holding)) pole->jolted_s += period;
    if (pole->jolted_s > STILL_POLE_S) return FAULT_DEAD_ANGLE_SENSOR;
  }
  return fabs(motion->spin) > config->spin_limit ? FAULT_POLE_TOO_FAST : NO_FAULT;
}
