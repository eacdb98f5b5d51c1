#include "motion.h"

#define STALL_S 0.042       // the shortest silence of the position that counts as a fault
#define STILL_POLE_S 0.205  // likewise of the angle, after a jolt
#define JOLT_S 0.1          // a change of speed within this time is sudden

static double wrap(double angle) {
  return fabs(angle) < M_PI ? angle : angle - 2 * M_PI * floor(angle * (0.5 / M_PI) + 0.5);
}

void motion_start(Motion *motion) {
  double count = motion->config.position_per_count;
  motion->reach = fmin(motion->config.travel, M_PI);
  motion->count_speed = count / fmax(motion->limits.period_s, SPEED_SMOOTHING_S);  // as one count looks
  motion->wrong_speed = fmax(motion->reach / 2, 4 * motion->count_speed);
  motion->stall_distance = fmax(motion->reach / 50, 8 * count);
  motion->speed = motion->spin = motion->swing = motion->sine = motion->momentum = motion->gained = 0;
  motion->placed = false;
  motion_restart(motion);
}

void motion_restart(Motion *motion) {
  motion->stalled_s = motion->owed_speed = motion->owed_distance = 0;
  motion->pushing = 0, motion->pushed_s = 0, motion->least_against = INFINITY;
  motion->jolted_s = 0, motion->slow_speed = motion->speed;
}

// Until this is known, the pole's momentum is left out.
void place_pole(Motion *motion, int32_t counts_from_hanging) {
  motion->placed = true;
  motion->swing = wrap((double)counts_from_hanging * motion->config.radians_per_count);
  motion->sine = -sin(motion->swing);
}

void motion_update(Motion *motion, int32_t moved, int32_t turned) {
  const Config *config = &motion->config;
  const Limits *limits = &motion->limits;
  double distance = (double)moved * config->position_per_count, turn = (double)turned * config->radians_per_count;
  motion->speed = estimate_speed(limits, motion->speed, distance);
  motion->spin = estimate_speed(limits, motion->spin, turn);
  if (config->stepper) return;  // it needs no momentum, and its steps leave an AVR no time to spare
  motion->swing = wrap(motion->swing + turn);
  double sine = motion->placed ? -sin(motion->swing) : 0;
  double carried = distance * (1 + config->swing_inertia * sine * sine) + config->recoil * (sine - motion->sine);
  double momentum = estimate_speed(limits, motion->momentum, carried);
  motion->gained = momentum - motion->momentum, motion->momentum = momentum, motion->sine = sine;
}

// Did a DC drive follow `command`, which it had for the last tick?
Fault check_drive(Motion *motion, bool moved, double command) {
  const Limits *limits = &motion->limits;
  double period = limits->period_s, stiction = motion->config.stiction;
  double excess = command - clip(command, -stiction, stiction);
  int8_t pushing = sign_of(excess);
  if (pushing != motion->pushing)
    motion->pushing = pushing, motion->pushed_s = motion->owed_speed = 0, motion->least_against = INFINITY;

  if (moved) {
    motion->stalled_s = motion->owed_speed = motion->owed_distance = 0;
  } else {  // add up how far the weakest drive would have gone, unless the pole took the push
    motion->stalled_s += period;
    motion->owed_speed = fmax(motion->owed_speed + pushing * (excess * limits->braking * period - motion->gained), 0);
    motion->owed_distance += pushing * motion->owed_speed * period;
    if (fabs(motion->owed_distance) > motion->stall_distance && motion->stalled_s > STALL_S + limits->reaction_s)
      return FAULT_NO_COUNTS;
  }

  motion->pushed_s += period;
  if (pushing && motion->pushed_s > limits->reaction_s) {  // by now the command before has stopped acting
    double against = fmax(pushing > 0 ? -motion->momentum : motion->momentum, 0);
    motion->least_against = fmin(motion->least_against, against);
    double doubt = 0.5 * motion->config.recoil * fabs(motion->spin);  // the pole's share is known only roughly
    if (against - motion->least_against > motion->wrong_speed + doubt) return FAULT_WRONG_WAY;
  }
  return NO_FAULT;
}

Fault check_pole(Motion *motion, bool turned) {
  double period = motion->limits.period_s;
  motion->slow_speed += (motion->speed - motion->slow_speed) * (period * (1 / JOLT_S));
  if (turned) {  // only a change of speed since the pole last moved is evidence
    motion->jolted_s = 0, motion->slow_speed = motion->speed;
  } else if (motion->jolted_s || fabs(motion->speed - motion->slow_speed) > motion->config.jolt) {
    motion->jolted_s += period;
    if (motion->jolted_s > STILL_POLE_S) return FAULT_DEAD_ANGLE_SENSOR;
  }
  return fabs(motion->spin) > motion->config.spin_limit ? FAULT_POLE_TOO_FAST : NO_FAULT;
}
