#include "moves.h"

// moves.py gives the reason for each of these.
// Probing. Speeds are in reaches a second, and an impulse is in seconds of full command.
#define PULSE_S 0.2525
#define CAP_RISE_PER_S 2.0
#define WEAK_SPEED 0.5
#define UNDO_S 0.5
#define LEAST_IMPULSE 1e-4
#define SLOW_SPEED 0.125
#define SPEED_GAIN 0.5

// Homing. Distances are in travels.
#define CLEAR_SPAN 0.25
#define SHORTEST_SPAN 1.5
#define LONGEST_SPAN 2.2
#define HOMING_TRAVELS 13.34
#define PROPORTIONAL_HOLDS 2
#define INTEGRAL_REACTIONS 8

double limit_probe(Probe *probe, const Motion *motion, double wanted) {
  double period = motion->limits.period_s;
  double speed = fabs(motion->speed);
  if (speed <= motion->reach) probe->blocked_sign = 0;  // the top speed is one reach a second
  else if (!probe->blocked_sign)
    probe->blocked_sign = IS_STEPPER(&motion->config) ? sign_of(probe->impulse) : probe->sign;
  int8_t sign = sign_of(wanted);
  if (!sign || sign == probe->blocked_sign) {  // a pause gives time back
    probe->pulse_s = fmax(probe->pulse_s - period, 0);
    return 0;
  }
  if (sign != probe->sign) {
    probe->sign = sign;
    probe->pulse_s = 0;
  }
  if (probe->pulse_s + period > PULSE_S) return 0;
  probe->pulse_s += period;
  double command = clip_size(wanted, probe->cap);
  probe->impulse = clip_size(probe->impulse + command * period, UNDO_S * probe->cap);
  if (command != wanted && speed < WEAK_SPEED * motion->reach)
    probe->cap = fmin(probe->cap + CAP_RISE_PER_S * period, 1);
  return command;
}

void take_back(Probe *probe, double command) {
  probe->cap = fabs(command) / 2;
  probe->impulse = command * UNDO_S / 2;
}

bool undo_probe(Probe *probe, const Motion *motion, double *command) {
  double period = motion->limits.period_s;
  double onward = probe->momentum_at_stop > 0 ? motion->momentum : -motion->momentum;
  double speeding_up_at = fabs(probe->momentum_at_stop) + SPEED_GAIN * motion->reach;
  bool slowing = SLOW_SPEED * motion->reach < onward && onward < speeding_up_at;
  if (fabs(probe->impulse) < LEAST_IMPULSE || !slowing) return false;
  *command = clip_size(-probe->impulse / period, probe->cap);
  probe->impulse += *command * period;
  return true;
}

bool steer_homing(Homing *homing, const Motion *motion, double position, bool at_switch, double *command) {
  const Limits *limits = &motion->limits;
  double travel = motion->config.travel;
  double speed = motion->config.homing_speed;
  double span = fabs(position - homing->first_switch);
  if (homing->leg == TO_FIRST_SWITCH && at_switch) {
    homing->leg = TO_SECOND_SWITCH;
    homing->first_switch = position;
    homing->integral = 0;
  } else if (homing->leg == TO_SECOND_SWITCH && at_switch && span > CLEAR_SPAN * travel) {
    if (span < SHORTEST_SPAN * travel) return false;
    homing->leg = TO_CENTRE;
    homing->centre = (homing->first_switch + position) / 2;
    homing->integral = 0;
  } else if (homing->leg == TO_CENTRE && position <= homing->centre) {
    homing->leg = ARRIVED;
  }
  homing->seconds += limits->period_s;
  if (span > LONGEST_SPAN * travel || homing->seconds * speed > HOMING_TRAVELS * travel) return false;
  double wanted_speed = homing->leg == TO_SECOND_SWITCH ? speed : -speed;
  double command_per_speed = limits->command_per_speed * (1.0 / PROPORTIONAL_HOLDS);
  double seen = (wanted_speed - motion->speed) * command_per_speed;
  double proportional = seen - motion->speed_gain * command_per_speed;
  if (!IS_STEPPER(&motion->config)) {  // a DC drive needs a steady command against friction
    double change = seen * limits->period_s / (INTEGRAL_REACTIONS * limits->reaction_s);
    homing->integral = clip_size(homing->integral + change, 1);
  }
  *command = clip_size(proportional + homing->integral, 1);
  return true;
}
