#include "guard.h"

#define MOST_ROOM 1e6  // keeps the arithmetic finite where there is no limit
// guard.py gives the reason for each of these.
#define DEAD_BAND_SLOPE 4
#define STEPS_PER_GAIN 4096

double clip(double value, double low, double high) { return fmin(fmax(value, low), high); }

OUT_OF_LINE double clip_size(double value, double most) {
  if (fabs(value) <= most) return value;
  return value > 0 ? most : -most;
}

void complete_limits(Limits *limits, const Config *config) {
  double period = limits->period_s;
  double hold = config->hold_s;
  double drive_gain = config->drive_gain;
  double damping = config->damping;
  double open_damping = damping * (1 - (double)config->coasting);
  double settling = 1 + damping * period / 2;
  limits->stepper = config->stepper;
  limits->position = config->position_limit;
  limits->gain = config->gain;
  limits->braking = config->braking;
  limits->reaction_s = config->reaction_s;
  limits->half_hold_s = hold / 2;
  limits->slack = limits->braking * limits->half_hold_s;
  limits->slack_squared = limits->slack * limits->slack;
  limits->twice_braking = 2 * limits->braking;
  limits->command_per_momentum = 1 / (hold * drive_gain);
  limits->command_per_emf = open_damping / drive_gain;
  limits->command_per_speed = 1 / (limits->gain * hold);
  limits->dead_band = config->dead_band;
  limits->rate_hz = 1 / period;
  limits->smoothing = fmin(1, period / config->smoothing_s);
  limits->delay_s = config->delay_ticks * period;
  limits->steps_per_acceleration = STEPS_PER_GAIN / limits->gain;
  limits->speed_per_step = period / limits->steps_per_acceleration;
  limits->distance_per_step = limits->speed_per_step * period;
  double free_momentum = hold * drive_gain;
  limits->free_room = free_momentum * (limits->half_hold_s + free_momentum / limits->twice_braking);
  limits->push = drive_gain / settling;
  limits->open_damping = open_damping / settling;
  limits->duty_damping = (damping - open_damping) / settling;
  limits->most_force = config->most_force;
}

OUT_OF_LINE double estimate_speed(const Limits *limits, double speed, double moved) {
  return speed + (moved * limits->rate_hz - speed) * limits->smoothing;
}

OUT_OF_LINE double expected_acceleration(const Limits *limits, double speed, double command) {
  double push = limits->push * (command - clip_size(command, limits->dead_band));
  double damping = limits->open_damping;
  if (limits->duty_damping) damping += limits->duty_damping * fabs(command);
  return clip_size(push - damping * speed, limits->most_force);
}

// The highest command after which the centre of mass can still stop short of the upper limit. `ahead` is where it is
// in the middle of the hold, and `keeping` is what its momentum and the back EMF add to the command.
static OUT_OF_LINE double highest_command(const Limits *limits, double ahead, double keeping, double speed) {
  double room = limits->position - ahead;
  double command = 1;
  if (keeping < 0 || room < limits->free_room) {  // the other side seldom needs the root, which an AVR is slow to take
    room = fmin(room, MOST_ROOM);
    double allowed = room < 0 ? room / limits->reaction_s
                              : sqrt(limits->slack_squared + limits->twice_braking * room) - limits->slack;
    command = allowed * limits->command_per_momentum + keeping;
    if (command < 1 && limits->dead_band) command += clip_size(DEAD_BAND_SLOPE * command, limits->dead_band);
  }
  if (!IS_STEPPER(limits)) command = fmin(command, (limits->speed - speed) * limits->command_per_speed);
  return clip_size(command, 1);
}

OUT_OF_LINE double guard(const Limits *limits, const Outlook *outlook, double command) {
  double ahead = outlook->centre_of_mass + outlook->momentum * limits->half_hold_s;
  double keeping = -outlook->momentum * limits->command_per_momentum;
  if (!IS_STEPPER(limits)) keeping += outlook->speed * limits->command_per_emf;
  double lowest = -highest_command(limits, -ahead, -keeping, -outlook->speed);
  return clip(command, lowest, highest_command(limits, ahead, keeping, outlook->speed));
}
